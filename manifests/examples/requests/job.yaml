# The pods that use the room of atomic.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 10
  completions: 10
  template:
    metadata:
      labels: {app: train}
      annotations:
        autoscaling.x-k8s.io/consume-provisioning-request: train
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: example.com/train
          resources:
            requests: {cpu: 1500m, memory: 4Gi}
