"""One file for each command: gather, then a value, then render."""
