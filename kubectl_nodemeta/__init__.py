"""`kubectl nodemeta`: writes overrides and rules, and reads reports. It never writes to a Node."""
