# Kueue suspends this Job until Headroom has nodes for all three pods.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  parallelism: 3
  completions: 3
  template:
    metadata:
      labels: {app: train}
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: example.com/train
          resources:
            requests: {cpu: "3", memory: 4Gi}
