"""From a provisioner's files to rules: one file or folder for each format.

`registry` picks each file's format, whose `read` fills in a `result.Found`. `to_rules` and
`to_tables` make rules of that, with the values that `sift` lets through. `decide` compares them
with the live rules, and `run` prints or applies the result.
"""
