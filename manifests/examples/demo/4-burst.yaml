# Nine pods that can run only in the third zone, three to a node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: burst
spec:
  replicas: 9
  selector:
    matchLabels: {app: burst}
  template:
    metadata:
      labels: {app: burst}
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
