# A fifth of what real pods request, spread evenly over the zones.
apiVersion: v1
kind: PodTemplate
metadata:
  name: cluster
template:
  spec:
    containers:
      - name: app
        image: example.com/app
        resources:
          requests: {cpu: 2, memory: 4Gi}
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: cluster
spec:
  podTemplateRef: {name: cluster}
  replicas: 0
---
apiVersion: headroom.dev/v1alpha1
kind: BufferPolicy
metadata:
  name: cluster
spec:
  bufferRef: {name: cluster}
  proportional: {percent: 20, min: 3, max: 60}
  spreadOver: topology.kubernetes.io/zone
