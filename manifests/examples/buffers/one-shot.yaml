# Six chunks for the pods of one release alone. Each pod uses one up, and the rest go at the deadline.
# The namespace needs the label headroom.dev/reservations=allowed.
apiVersion: v1
kind: PodTemplate
metadata:
  name: release
template:
  spec:
    containers:
      - name: app
        image: example.com/app
        resources:
          requests: {cpu: 3, memory: 8Gi}
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: release
spec:
  podTemplateRef: {name: release}
  replicas: 6
---
apiVersion: headroom.dev/v1alpha1
kind: BufferPolicy
metadata:
  name: release
spec:
  bufferRef: {name: release}
  reservedFor:
    matchLabels: {app: release}
  refill: Never
  deadline: "2030-01-31T18:00:00Z"
