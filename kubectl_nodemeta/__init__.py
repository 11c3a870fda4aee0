"""`kubectl nodemeta` and `nodemeta-controller`. They reach Nodes through rules and overrides."""
