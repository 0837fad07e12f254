# Room for what the HPA "web" may add before a node could boot, and never less than 10% of the
# Deployment "web". Chunks take the shape of that Deployment's pods.
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: web
spec:
  scalableRef: {apiGroup: apps, kind: Deployment, name: web}
  percentage: 10
---
apiVersion: headroom.dev/v1alpha1
kind: BufferPolicy
metadata:
  name: web
spec:
  bufferRef: {name: web}
  followHPA: {name: web, max: 20}
