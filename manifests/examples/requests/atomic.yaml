# Room for ten workers, all or none, within half an hour. Create job.yaml once it is Provisioned.
apiVersion: v1
kind: PodTemplate
metadata:
  name: train
template:
  spec:
    containers:
      - name: worker
        image: example.com/train
        resources:
          requests: {cpu: 1500m, memory: 4Gi}
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata:
  name: train
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  parameters:
    ValidUntilSeconds: "1800"
  podSets:
    - podTemplateRef: {name: train}
      count: 10
