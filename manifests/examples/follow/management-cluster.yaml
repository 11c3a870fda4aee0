# Apply to the management cluster. It keeps the rules of the workload cluster `oak`, in the namespace `oak`, in step
# with that cluster's Cluster API objects. Replace both names, and the image.
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodemeta-import, namespace: oak}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nodemeta-import, namespace: oak}
rules:
  - apiGroups: [cluster.x-k8s.io, bootstrap.cluster.x-k8s.io, controlplane.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nodemeta-import, namespace: oak}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodemeta-import}
subjects:
  - {kind: ServiceAccount, name: nodemeta-import, namespace: oak}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nodemeta-import, namespace: oak}
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    clusters:
      - name: management
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: management
        user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}
    contexts:
      - name: management
        context: {cluster: management, user: management}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nodemeta-import, namespace: oak}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: nodemeta-import}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodemeta-import}
    spec:
      serviceAccountName: nodemeta-import
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: import
          image: localhost/nodemeta:0.1.0
          command: [kubectl-nodemeta]
          args: [import, --from-context=management, --workload-cluster=oak/oak, --watch, --apply, --prune, --yes]
          env:
            - {name: KUBECONFIG, value: "/workload/value:/management/kubeconfig"}
          resources:
            requests: {cpu: 10m, memory: 96Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: workload, mountPath: /workload}
            - {name: management, mountPath: /management}
            - {name: tmp, mountPath: /tmp} # The client library keeps certificates in files.
      volumes:
        - {name: workload, secret: {secretName: oak-kubeconfig}} # Cluster API maintains this one.
        - {name: management, configMap: {name: nodemeta-import}}
        - {name: tmp, emptyDir: {medium: Memory}}
