# No image is published: point `newName` at the one you built and pushed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [nodemeta.yaml]
images:
  - {name: localhost/nodemeta, newName: localhost/nodemeta}
