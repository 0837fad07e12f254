# Four workers that start together or not at all. Needs scheduler-plugins' PodGroup CRD.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: ranks
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ranks
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels:
        app: ranks
        scheduling.x-k8s.io/pod-group: ranks
    spec:
      schedulerName: headroom
      restartPolicy: Never
      nodeSelector: {pool: ranks}
      containers:
        - name: rank
          image: example.com/solver
          resources:
            requests: {cpu: "3", memory: 1Gi}
