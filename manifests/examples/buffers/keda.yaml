# With KEDA, these take the place of the HPAs in queue-length.yaml and prometheus-cpu.yaml.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: queue
spec:
  scaleTargetRef: {apiVersion: headroom.dev/v1alpha1, kind: BufferPolicy, name: queue}
  maxReplicaCount: 50
  triggers:
    - type: redis
      metricType: AverageValue
      metadata: {address: "redis.default.svc:6379", listName: jobs, listLength: "10"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: busy
spec:
  scaleTargetRef: {apiVersion: headroom.dev/v1alpha1, kind: BufferPolicy, name: busy}
  maxReplicaCount: 5
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: 100 * (1 - avg(rate(node_cpu_seconds_total{mode="idle"}[2m])))
        threshold: "20"
