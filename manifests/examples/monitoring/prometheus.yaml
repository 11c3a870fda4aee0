# For a Prometheus in the cluster that no operator runs. Put manifests/chart/files/alerts.yaml beside this file.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: nodemeta
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [nodemeta-system]}
        selectors:
          - {role: pod, label: "app.kubernetes.io/name=nodemeta,app.kubernetes.io/component=agent"}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_node_name], target_label: node}
