# Room for three more pods of one shape.
apiVersion: v1
kind: PodTemplate
metadata:
  name: spare
template:
  spec:
    containers:
      - name: app
        image: example.com/app
        resources:
          requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: spare
spec:
  podTemplateRef: {name: spare}
  replicas: 3
