"""Installed as `nodemeta_manifests`, so that both programs carry what the chart defines."""
