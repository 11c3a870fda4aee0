apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: nodemeta
spec:
  version: v@VERSION@
  homepage: "@HOMEPAGE@"
  shortDescription: Inspect and override Nodes' declared metadata
  description: |
    Shows where each label, annotation and taint of a Node comes from, overrides them for good,
    and imports them from Cluster API, RKE2, Talos, furyctl and Typhoon.
  caveats: |
    Needs Python 3.11 or newer as python3. The first run downloads the plugin's dependencies.
  platforms:
    - selector:
        matchExpressions:
          - {key: os, operator: In, values: [darwin, linux]}
      uri: "@HOMEPAGE@/releases/download/v@VERSION@/kubectl-nodemeta.tar.gz"
      sha256: "@SHA256@"
      bin: kubectl-nodemeta
