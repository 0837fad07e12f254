# A little spare room all day, and more for the morning rush and the evening sale.
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: web
  namespace: shop
spec:
  scalableRef: {apiGroup: apps, kind: Deployment, name: web}
  replicas: 12
---
apiVersion: headroom.dev/v1alpha1
kind: BufferPolicy
metadata:
  name: web
  namespace: shop
spec:
  bufferRef: {name: web}
  schedules:
  - {cron: "0 8 * * 1-5", duration: 30m, replicas: 60}
  - {cron: "0 19 * * *", duration: 10m, replicas: 110}
