# Eight chunks, ready by 08:00 on weekdays and released at 18:00.
apiVersion: v1
kind: PodTemplate
metadata:
  name: office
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
  name: office
spec:
  podTemplateRef: {name: office}
  replicas: 0
---
apiVersion: headroom.dev/v1alpha1
kind: BufferPolicy
metadata:
  name: office
spec:
  bufferRef: {name: office}
  schedules:
    - {cron: "0 8 * * 1-5", duration: 10h, timeZone: Europe/Berlin, replicas: 8}
