# Kueue admits a workload of this queue only once Headroom has whole nodes ready for all of it.
# The workloads' namespace needs the label headroom.dev/reservations: allowed.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: headroom
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  parameters:
    exclusive: "true"
    ValidUntilSeconds: "1800"
  retryStrategy:
    backoffLimitCount: 3
    backoffBaseSeconds: 10
  podSetUpdates:
    nodeSelector:
      - key: headroom.dev/booking
        valueFromProvisioningClassDetail: booking
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: headroom
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters:
    apiGroup: kueue.x-k8s.io
    kind: ProvisioningRequestConfig
    name: headroom
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: batch
spec:
  nodeLabels: {pool: batch}
  tolerations:
    - key: status-taint.cluster-autoscaler.kubernetes.io/headroom-booked
      operator: Exists
      effect: NoSchedule
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: batch
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: batch
          resources:
            - {name: cpu, nominalQuota: 100}
            - {name: memory, nominalQuota: 400Gi}
  admissionChecksStrategy:
    admissionChecks:
      - name: headroom
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: batch
spec:
  clusterQueue: batch
