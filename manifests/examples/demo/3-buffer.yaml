# Keep room for nine more pods of this shape. No pod is created for it.
apiVersion: v1
kind: PodTemplate
metadata:
  name: burst-pod
template:
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions:
                - {key: topology.kubernetes.io/zone, operator: In, values: [eastus-3]}
    tolerations:
      - {key: machineset-autoscaler/demo, value: eastus3, effect: NoSchedule}
    containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: "1", memory: 512Mi}
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: burst
spec:
  podTemplateRef:
    name: burst-pod
  replicas: 9
