labels:
  example.com/site: ams1
  node-role.kubernetes.io/worker:
