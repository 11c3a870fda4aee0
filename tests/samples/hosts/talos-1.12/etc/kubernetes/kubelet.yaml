kind: KubeletConfiguration
registerWithTaints:
  - {key: example.com/warming-up, effect: NoSchedule}
