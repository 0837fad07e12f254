# Generated from manifests/chart by "make generate". Do not edit.
# It needs the CRDs and a HeadroomConfig first: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: headroom-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # Without it OpenShift adds the cluster's default node selector, which control-plane nodes do not match.
    openshift.io/node-selector: ""
---
# Source: headroom/templates/daemons.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: headroom-controller
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: headroom
      app.kubernetes.io/component: controller
---
# Source: headroom/templates/daemons.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: headroom-scheduler
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: headroom
      app.kubernetes.io/component: scheduler
---
# Source: headroom/templates/daemons.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: headroom-controller
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: controller
---
# Source: headroom/templates/daemons.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: headroom-scheduler
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: scheduler
---
# Source: headroom/templates/rbac-controller.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-controller
rules:
  # Declared demand, and the answers to it.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, list, watch, delete]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status, provisioningrequests/status]
    verbs: [update]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [topologies]
    verbs: [get, list, watch]
  - apiGroups: [headroom.dev]
    resources: [bufferpolicies]
    verbs: [get, list, watch]
  - apiGroups: [headroom.dev]
    resources: [bufferpolicies/status]
    verbs: [update]
  - apiGroups: [headroom.dev]
    resources: [virtualpodsets]
    verbs: [get, list, watch, create, patch, delete]
  # When one of those kinds is installed, or changes its versions.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # What decides a buffer's shape and size.
  - apiGroups: [""]
    resources: [limitranges, namespaces, replicationcontrollers, resourcequotas]
    verbs: [get, list, watch]
  - apiGroups: [quota.openshift.io]
    resources: [clusterresourcequotas]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get, list, watch, create, update]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  # A dry run needs the permission to create. The policy below denies any other use of it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create]
  # Whether Headroom is the autoscaler that acts.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
# Source: headroom/templates/rbac-heartbeats.yaml
# The controller says on the HeadroomConfig when the scheduler has fallen silent.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-controller-heartbeat
rules:
  - apiGroups: [headroom.dev]
    resources: [headroomconfigs]
    verbs: [get]
  - apiGroups: [headroom.dev]
    resources: [headroomconfigs/status]
    verbs: [patch]
---
# Source: headroom/templates/rbac-monitoring.yaml
# Bind this to a scraper that may not yet get /metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
# Source: headroom/templates/rbac-scheduler.yaml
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
---
# Source: headroom/templates/rbac-users.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers, capacityquotas, provisioningrequests]
    verbs: [get, list, watch]
  - apiGroups: [headroom.dev]
    resources: [bufferpolicies, bufferpolicies/scale, decisionlogs, headroomconfigs, instancecatalogs, nodefleets, nodegroups, virtualpodsets]
    verbs: [get, list, watch]
---
# Source: headroom/templates/rbac-users.yaml
# Tenants declare demand. They write no status and no VirtualPodSet, which is what passed their quota.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers, provisioningrequests]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [headroom.dev]
    resources: [bufferpolicies]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [headroom.dev]
    resources: [bufferpolicies/scale]
    verbs: [update, patch]
---
# Source: headroom/templates/daemons.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-controller}
subjects:
  - kind: ServiceAccount
    name: headroom-controller
    namespace: "headroom-system"
---
# Source: headroom/templates/daemons.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-scheduler}
subjects:
  - kind: ServiceAccount
    name: headroom-scheduler
    namespace: "headroom-system"
---
# Source: headroom/templates/rbac-heartbeats.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-controller-heartbeat
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-controller-heartbeat}
subjects:
  - kind: ServiceAccount
    name: headroom-controller
    namespace: "headroom-system"
---
# Source: headroom/templates/rbac-monitoring.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-controller-as-auth-delegator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - kind: ServiceAccount
    name: headroom-controller
    namespace: "headroom-system"
---
# Source: headroom/templates/rbac-monitoring.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-scheduler-as-auth-delegator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - kind: ServiceAccount
    name: headroom-scheduler
    namespace: "headroom-system"
---
# Source: headroom/templates/rbac-scheduler.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-scheduler-as-kube-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - kind: ServiceAccount
    name: headroom-scheduler
    namespace: "headroom-system"
---
# Source: headroom/templates/rbac-scheduler.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-scheduler-as-volume-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - kind: ServiceAccount
    name: headroom-scheduler
    namespace: "headroom-system"
---
# Source: headroom/templates/daemons.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-controller
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: controller
rules:
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [headroom-controller]
    verbs: [get, update]
---
# Source: headroom/templates/daemons.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-scheduler
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: scheduler
rules:
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [headroom-scheduler]
    verbs: [get, update]
  # Clean-up stops the scheduler first.
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [headroom-scheduler]
    verbs: [get, patch]
---
# Source: headroom/templates/rbac-heartbeats.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-controller-heartbeat
  namespace: kube-public
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [heartbeat-headroom-controller]
    verbs: [create, patch]
---
# Source: headroom/templates/rbac-heartbeats.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-scheduler-heartbeat
  namespace: kube-public
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [heartbeat-headroom-scheduler]
    verbs: [create, patch]
---
# Source: headroom/templates/rbac-heartbeats.yaml
# Any user may see whether Headroom is alive.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-heartbeat-reader
  namespace: kube-public
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [heartbeat-headroom-controller, heartbeat-headroom-scheduler]
    verbs: [get]
---
# Source: headroom/templates/daemons.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-controller
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: headroom-controller}
subjects:
  - kind: ServiceAccount
    name: headroom-controller
    namespace: "headroom-system"
---
# Source: headroom/templates/daemons.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-scheduler
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: headroom-scheduler}
subjects:
  - kind: ServiceAccount
    name: headroom-scheduler
    namespace: "headroom-system"
---
# Source: headroom/templates/rbac-heartbeats.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-controller-heartbeat
  namespace: kube-public
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: headroom-controller-heartbeat}
subjects:
  - kind: ServiceAccount
    name: headroom-controller
    namespace: "headroom-system"
---
# Source: headroom/templates/rbac-heartbeats.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-scheduler-heartbeat
  namespace: kube-public
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: headroom-scheduler-heartbeat}
subjects:
  - kind: ServiceAccount
    name: headroom-scheduler
    namespace: "headroom-system"
---
# Source: headroom/templates/rbac-heartbeats.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-heartbeat-reader
  namespace: kube-public
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: headroom-heartbeat-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# Source: headroom/templates/rbac-monitoring.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-controller-authentication-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - kind: ServiceAccount
    name: headroom-controller
    namespace: "headroom-system"
---
# Source: headroom/templates/rbac-monitoring.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-scheduler-authentication-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - kind: ServiceAccount
    name: headroom-scheduler
    namespace: "headroom-system"
---
# Source: headroom/templates/daemons.yaml
apiVersion: v1
kind: Service
metadata:
  name: headroom-controller
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: controller
spec:
  clusterIP: None
  # The metrics of a replica that is not well matter most.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: controller
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
---
# Source: headroom/templates/daemons.yaml
apiVersion: v1
kind: Service
metadata:
  name: headroom-scheduler
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: scheduler
spec:
  clusterIP: None
  # The metrics of a replica that is not well matter most.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: scheduler
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
---
# Source: headroom/templates/daemons.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: headroom-controller
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: headroom
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: headroom
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: headroom-controller
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: "node-role.kubernetes.io/control-plane", operator: Exists}
              - matchExpressions:
                  - {key: "node-role.kubernetes.io/master", operator: Exists}
              - matchExpressions:
                  - {key: "node-role.kubernetes.io/infra", operator: Exists}
      tolerations:
        - {key: "node-role.kubernetes.io/control-plane", operator: Exists}
        - {key: "node-role.kubernetes.io/master", operator: Exists}
        - {key: "node-role.kubernetes.io/infra", operator: Exists}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: headroom
              app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: "localhost/headroom:v0.1.0-dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [headroom-controller]
          args:
            - --leader-elect-resource-namespace=headroom-system
            - --metrics-bind-address=127.0.0.1:8085
            - --secure-port=8443
            - --health-probe-bind-address=:8081
          ports:
            - {name: metrics, containerPort: 8443}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
---
# Source: headroom/templates/daemons.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: headroom-scheduler
  namespace: "headroom-system"
  labels:
    app.kubernetes.io/name: headroom
    app.kubernetes.io/component: scheduler
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: headroom
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: headroom
        app.kubernetes.io/component: scheduler
    spec:
      serviceAccountName: headroom-scheduler
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: "node-role.kubernetes.io/control-plane", operator: Exists}
              - matchExpressions:
                  - {key: "node-role.kubernetes.io/master", operator: Exists}
              - matchExpressions:
                  - {key: "node-role.kubernetes.io/infra", operator: Exists}
      tolerations:
        - {key: "node-role.kubernetes.io/control-plane", operator: Exists}
        - {key: "node-role.kubernetes.io/master", operator: Exists}
        - {key: "node-role.kubernetes.io/infra", operator: Exists}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: headroom
              app.kubernetes.io/component: scheduler
      containers:
        - name: scheduler
          image: "localhost/headroom:v0.1.0-dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [headroom-scheduler]
          args:
            - --leader-elect-resource-namespace=headroom-system
            - --metrics-bind-address=127.0.0.1:8085
            - --secure-port=8443
            - --health-probe-bind-address=:8081
          ports:
            - {name: metrics, containerPort: 8443}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
---
# Source: headroom/templates/policy-scheduler.yaml
# RBAC grants whole objects. This holds the scheduler to the fields that it writes on other people's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: headroom-scheduler-fields
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/status, nodes]
        operations: [UPDATE]
      - apiGroups: [machine.openshift.io, cluster.x-k8s.io, autoscaling.openshift.io]
        apiVersions: ["*"]
        resources: [machines, machinesets, machineautoscalers]
        operations: [UPDATE]
  matchConditions:
    - name: scheduler
      expression: request.userInfo.username.startsWith('system:serviceaccount:') && request.userInfo.username.endsWith(':headroom-scheduler')
  variables:
    - name: resource
      expression: request.resource.resource
    - name: annotations
      expression: >-
        [[object.metadata.?annotations.orValue({}), oldObject.metadata.?annotations.orValue({})]].map(m,
        m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0])))[0]
    - name: labels
      expression: >-
        [[object.metadata.?labels.orValue({}), oldObject.metadata.?labels.orValue({})]].map(m,
        m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0])))[0]
    - name: spec
      expression: >-
        [[object.?spec.orValue({}), oldObject.?spec.orValue({})]].map(m,
        m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0])))[0]
    - name: status
      expression: >-
        [[object.?status.orValue({}), oldObject.?status.orValue({})]].map(m,
        m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0])))[0]
    - name: both
      expression: "[object, oldObject]"
    - name: owners
      expression: >-
        variables.both.map(o, o.metadata.?ownerReferences.orValue([]).filter(r,
        variables.resource != 'pods' || r.kind != 'Deployment' || r.?controller.orValue(false)))
    - name: finalizers
      expression: >-
        variables.both.map(o, o.metadata.?finalizers.orValue([]).filter(f,
        variables.resource != 'machineautoscalers' || f != 'machinetarget.autoscaling.openshift.io'))
    - name: taints
      expression: >-
        variables.both.map(o, o.spec.?taints.orValue([]).filter(t, t.effect == 'NoExecute' ||
        !t.key.startsWith('status-taint.cluster-autoscaler.kubernetes.io/headroom-') &&
        !(t.key in ['ToBeDeletedByClusterAutoscaler', 'DeletionCandidateOfClusterAutoscaler', 'node.kubernetes.io/unschedulable'])))
    - name: conditions
      expression: >-
        variables.both.map(o, o.?status.?conditions.orValue([]).filter(c, !(c.type in ['PodScheduled', 'DisruptionTarget'])))
    # Cluster API passes only some of a fleet's labels on to a new node, so the scheduler adds the rest.
    - name: joinsFleet
      expression: >-
        variables.resource == 'nodes' && !oldObject.metadata.?labels[?'headroom.dev/fleet'].hasValue() &&
        object.metadata.?labels[?'headroom.dev/fleet'].hasValue()
  validations:
    - reason: Forbidden
      message: headroom-scheduler may change no spec, other than a node's cordon and its own taints
      expression: >-
        variables.spec.all(k, variables.resource == 'nodes' &&
        (k == 'unschedulable' || k == 'taints' && variables.taints[0] == variables.taints[1]))
    - reason: Forbidden
      message: headroom-scheduler may change only its own labels, and a pod's pod-template-hash
      expression: >-
        variables.labels.all(k, k.startsWith('headroom.dev/') && k != 'headroom.dev/fleet' ||
        variables.resource == 'pods' && k == 'pod-template-hash' ||
        variables.joinsFleet && !k.contains('node-role.kubernetes.io/') && !k.contains('node-restriction.kubernetes.io/'))
    - reason: Forbidden
      message: headroom-scheduler may change only its own annotations, deletion costs, delete marks, and a group's bounds and size
      expression: >-
        variables.annotations.all(k, k.startsWith('headroom.dev/') ||
        variables.resource == 'pods' && k == 'controller.kubernetes.io/pod-deletion-cost' ||
        variables.resource == 'machines' && k.endsWith('delete-machine') ||
        variables.resource == 'machinesets' && (k.startsWith('machine.openshift.io/') ||
        k.startsWith('autoscaling.openshift.io/') || k.startsWith('capacity.cluster-autoscaler.kubernetes.io/')))
    - reason: Forbidden
      message: headroom-scheduler may change no owner but a pod's Deployment, and no finalizer but a MachineAutoscaler's
      expression: variables.owners[0] == variables.owners[1] && variables.finalizers[0] == variables.finalizers[1]
    - reason: Forbidden
      message: headroom-scheduler may change only what a scheduler writes in a pod's status
      expression: >-
        variables.resource != 'pods' || variables.status.all(k,
        k in ['nominatedNodeName', 'observedGeneration', 'extendedResourceClaimStatus', 'nodeAllocatableResourceClaimStatuses'] ||
        k == 'conditions' && variables.conditions[0] == variables.conditions[1])
---
# Source: headroom/templates/policy-scheduler.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: headroom-scheduler-configmaps
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        operations: [CREATE]
  matchConditions:
    - name: scheduler
      expression: request.userInfo.username.startsWith('system:serviceaccount:') && request.userInfo.username.endsWith(':headroom-scheduler')
  validations:
    - reason: Forbidden
      message: outside its namespace, headroom-scheduler may create only its own ConfigMaps
      expression: >-
        request.namespace == request.userInfo.username.split(':')[2] ||
        object.metadata.name == 'cluster-autoscaler-status' || object.metadata.name.startsWith('headroom-')
---
# Source: headroom/templates/rbac-controller.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: headroom-controller-creates-no-pods
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  matchConditions:
    - name: controller
      expression: request.userInfo.username.startsWith('system:serviceaccount:') && request.userInfo.username.endsWith(':headroom-controller')
  validations:
    - expression: request.dryRun
      reason: Forbidden
      message: headroom-controller may create pods only as a dry run
---
# Source: headroom/templates/policy-scheduler.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: headroom-scheduler-fields
spec:
  policyName: headroom-scheduler-fields
  validationActions: [Deny]
---
# Source: headroom/templates/policy-scheduler.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: headroom-scheduler-configmaps
spec:
  policyName: headroom-scheduler-configmaps
  validationActions: [Deny]
---
# Source: headroom/templates/rbac-controller.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: headroom-controller-creates-no-pods
spec:
  policyName: headroom-controller-creates-no-pods
  validationActions: [Deny]
