# One chunk for every 10 waiting messages. A metrics adapter serves queue_length.
apiVersion: v1
kind: PodTemplate
metadata:
  name: queue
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
  name: queue
spec:
  podTemplateRef: {name: queue}
  replicas: 0
---
apiVersion: headroom.dev/v1alpha1
kind: BufferPolicy
metadata:
  name: queue
spec:
  bufferRef: {name: queue}
  replicas: 1  # An HPA leaves a target of 0 alone.
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: queue
spec:
  scaleTargetRef: {apiVersion: headroom.dev/v1alpha1, kind: BufferPolicy, name: queue}
  minReplicas: 1
  maxReplicas: 50
  metrics:
    - type: External
      external:
        metric: {name: queue_length}
        target: {type: AverageValue, averageValue: "10"}
