{{- /* The cluster's own roles list what a scheduler needs at the cluster's version. */}}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-scheduler-as-{{ . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
{{ include "headroom.subjects" (list $ "scheduler") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-scheduler
rules:
  # Configuration, demand and the answers to them.
  - apiGroups: [headroom.dev]
    resources: [headroomconfigs, instancecatalogs, nodefleets, virtualpodsets]
    verbs: [get, list, watch]
  - apiGroups: [headroom.dev]
    resources: [nodegroups]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [headroom.dev]
    resources: [decisionlogs]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [headroom.dev]
    resources: [headroomconfigs/status, instancecatalogs/status, nodefleets/status, nodegroups/status, virtualpodsets/status]
    verbs: [patch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacityquotas]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacityquotas/status]
    verbs: [patch]
  - apiGroups: [autoscaling.openshift.io]
    resources: [clusterautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.openshift.io]
    resources: [machineautoscalers]
    verbs: [get, list, watch, patch]
  - apiGroups: [autoscaling.openshift.io]
    resources: [machineautoscalers/status]
    verbs: [patch]
  # Whether OpenShift's operator looks after the MachineAutoscalers.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [cluster-autoscaler-operator]
    verbs: [get]
  # What planning reads beyond what scheduling does.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # Resizing groups and removing machines.
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [get, list, watch, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machinepools, machinesets]
    verbs: [get, list, watch]
  - apiGroups: [machine.openshift.io, cluster.x-k8s.io]
    resources: [machinedeployments/scale, machinesets/scale]
    verbs: [patch]
  - apiGroups: [machine.openshift.io, cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # With scaleDown.singleReplicas: Surge, a label is taken off a pod so that its successor starts.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  # When the API server started: no group shrinks while its controller may be reconnecting.
  - nonResourceURLs: [/metrics/slis]
    verbs: [get]
  # The stock autoscaler's Lease and ConfigMaps.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler]
    verbs: [get, list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-priority-expander]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status, headroom-last-limits, headroom-handover]
    verbs: [get, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
