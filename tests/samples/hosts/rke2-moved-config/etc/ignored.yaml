node-label: example.com/ignored=flag
