# Under each shard's own file. One replica of everything and short periods suit a single machine.
gateway:
  parentRefs: [{ name: shared, namespace: shardgate-system }]
redis:
  url: redis://shardgate-redis.shardgate-system.svc:6379
scaling:
  stableWindow: 10s
  panicWindow: 2s
  stopTimeout: 2s
  scaleInTimeout: 3s
controller:
  replicas: 1
interceptor:
  replicas: 1
scaler:
  replicas: 1
