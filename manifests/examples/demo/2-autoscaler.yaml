# The stock autoscaler's own objects, unchanged. Only the third MachineSet may grow.
apiVersion: autoscaling.openshift.io/v1
kind: ClusterAutoscaler
metadata:
  name: default
spec:
  resourceLimits:
    maxNodesTotal: 8
    cores: {min: 33, max: 44}
    memory: {min: 134, max: 170}
  scaleUp:
    newPodScaleUpDelay: 10s
  expanders: [Random]
---
apiVersion: autoscaling.openshift.io/v1beta1
kind: MachineAutoscaler
metadata:
  name: worker-eastus3
  namespace: openshift-machine-api
spec:
  minReplicas: 1
  maxReplicas: 3
  scaleTargetRef:
    apiVersion: machine.openshift.io/v1beta1
    kind: MachineSet
    name: worker-eastus3
