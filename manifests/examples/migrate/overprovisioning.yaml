# Overprovisioning by pause pods, as input for `kubectl headroom migrate -f`.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: placeholder
value: -1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placeholder
  namespace: default
spec:
  replicas: 4
  selector:
    matchLabels: {app: placeholder}
  template:
    metadata:
      labels: {app: placeholder}
    spec:
      priorityClassName: placeholder
      containers:
      - name: pause
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: "1", memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placeholder-scaler
  namespace: default
spec:
  selector:
    matchLabels: {app: placeholder-scaler}
  template:
    metadata:
      labels: {app: placeholder-scaler}
    spec:
      containers:
      - name: scaler
        image: registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.9.0
        command: [/cluster-proportional-autoscaler, --namespace=default, --configmap=placeholder, --target=Deployment/placeholder, --logtostderr=true]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: placeholder
  namespace: default
data:
  linear: '{"coresPerReplica": 10, "min": 2, "max": 20}'
