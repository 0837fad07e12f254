# One chunk for every 20 points of the CPU utilization of the cluster. Prometheus Adapter serves
# cluster_cpu_percent from: 100 * (1 - avg(rate(node_cpu_seconds_total{mode="idle"}[2m])))
apiVersion: v1
kind: PodTemplate
metadata:
  name: busy
template:
  spec:
    containers:
      - name: app
        image: example.com/app
        resources:
          requests: {cpu: 1, memory: 2Gi}
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: busy
spec:
  podTemplateRef: {name: busy}
  replicas: 0
---
apiVersion: headroom.dev/v1alpha1
kind: BufferPolicy
metadata:
  name: busy
spec:
  bufferRef: {name: busy}
  replicas: 1  # An HPA leaves a target of 0 alone.
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: busy
spec:
  scaleTargetRef: {apiVersion: headroom.dev/v1alpha1, kind: BufferPolicy, name: busy}
  minReplicas: 1
  maxReplicas: 5
  metrics:
    - type: External
      external:
        metric: {name: cluster_cpu_percent}
        target: {type: AverageValue, averageValue: "20"}
