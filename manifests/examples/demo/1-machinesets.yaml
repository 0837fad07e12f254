# One worker in each of three zones. The providerSpec is that of the sandbox's simulated cloud.
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker-eastus1
  namespace: openshift-machine-api
spec:
  replicas: 1
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: worker-eastus1
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: sandbox
        machine.openshift.io/cluster-api-machineset: worker-eastus1
    spec:
      providerSpec:
        value: {vmSize: Standard_D4s_v3, zone: eastus-1}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker-eastus2
  namespace: openshift-machine-api
spec:
  replicas: 1
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: worker-eastus2
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: sandbox
        machine.openshift.io/cluster-api-machineset: worker-eastus2
    spec:
      providerSpec:
        value: {vmSize: Standard_D4s_v3, zone: eastus-2}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker-eastus3
  namespace: openshift-machine-api
  annotations:
    capacity.cluster-autoscaler.kubernetes.io/cpu: "4"
    capacity.cluster-autoscaler.kubernetes.io/memory: 16Gi
    capacity.cluster-autoscaler.kubernetes.io/labels: topology.kubernetes.io/zone=eastus-3
spec:
  replicas: 1
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: worker-eastus3
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: sandbox
        machine.openshift.io/cluster-api-machineset: worker-eastus3
    spec:
      taints:
        - {key: machineset-autoscaler/demo, value: eastus3, effect: NoSchedule}
      providerSpec:
        value: {vmSize: Standard_D4s_v3, zone: eastus-3}
