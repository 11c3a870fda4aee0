node-label+: example.com/more=1
node-label+: example.com/again=2
