plugins:
  enabled: [skilld]
