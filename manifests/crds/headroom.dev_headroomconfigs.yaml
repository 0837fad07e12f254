---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: headroomconfigs.headroom.dev
spec:
  group: headroom.dev
  names:
    categories:
    - headroom
    kind: HeadroomConfig
    listKind: HeadroomConfigList
    plural: headroomconfigs
    singular: headroomconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.dryRun
      name: Dry Run
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .status.conditions[?(@.type=="Active")].status
      name: Active
      type: string
    - jsonPath: .status.conditions[?(@.type=="Active")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: HeadroomConfig configures Headroom. Changes apply without a restart.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              HeadroomConfigSpec has every field of ClusterAutoscaler.spec under the same path, and Headroom's
              own. A field that is left out takes its value from ClusterAutoscaler/default, else its default.
            properties:
              backoff:
                description: Backoff is how long a group is left alone after a failed
                  scale-up.
                properties:
                  initial:
                    description: Initial follows the first failure, and doubles with
                      each further one. Default 5m.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  max:
                    description: Max is the longest backoff. Default 30m.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  resetAfter:
                    description: ResetAfter is how long after the last failure the
                      doubling starts afresh. Default 3h.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                type: object
              balanceSimilarNodeGroups:
                description: BalanceSimilarNodeGroups spreads a scale-up over groups
                  with like nodes. Default false.
                type: boolean
              balancingIgnoredLabels:
                description: BalancingIgnoredLabels are labels that similar groups
                  may differ in, besides the built-in ones.
                items:
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              consolidation:
                description: Consolidation removes or replaces nodes that are above
                  the utilization threshold.
                properties:
                  after:
                    description: After is how long a node must be a candidate before
                      it is consolidated. Default 10m.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  minSavingsPercent:
                    description: MinSavingsPercent is how much cheaper a replacement
                      must be than what it replaces. Default 10.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  policy:
                    description: |-
                      Policy Delete removes any node whose pods fit elsewhere. Replace also swaps nodes for cheaper
                      ones. Default Off.
                    enum:
                    - "Off"
                    - Delete
                    - Replace
                    type: string
                type: object
              disruptionBudgets:
                description: |-
                  DisruptionBudgets bound how many non-empty nodes drain at once. The smallest one in force
                  applies, and 10% while none is.
                items:
                  description: DisruptionBudget bounds how many non-empty nodes drain
                    at once, always or in recurring windows.
                  properties:
                    causes:
                      description: Causes are the removals that the budget holds back.
                        Drains for any cause count against it. Default all.
                      items:
                        enum:
                        - Underutilized
                        - Consolidated
                        - Replaced
                        - Unready
                        - Expired
                        - Drifted
                        - Requested
                        type: string
                      maxItems: 7
                      type: array
                      x-kubernetes-list-type: set
                    duration:
                      description: Duration is the length of each window.
                      maxLength: 32
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                      type: string
                    nodes:
                      anyOf:
                      - type: integer
                      - type: string
                      description: Nodes is a count, or a percentage of the nodes
                        in groups, rounded up. Default "10%".
                      maxLength: 10
                      pattern: ^((100|[0-9]{1,2})%|[0-9]{1,9})$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a count, or a percentage up to 100%
                        rule: type(self) != int || self >= 0
                    schedule:
                      description: Schedule is a five-field cron expression for the
                        start of each window.
                      maxLength: 256
                      type: string
                    timeZone:
                      description: TimeZone is the IANA name of the schedule's time
                        zone. Default UTC.
                      maxLength: 64
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: schedule and duration go together
                    rule: has(self.schedule) == has(self.duration)
                  - message: timeZone needs a schedule
                    rule: has(self.schedule) || !has(self.timeZone)
                maxItems: 25
                type: array
                x-kubernetes-list-type: atomic
              dryRun:
                description: DryRun reports what Headroom would do, and resizes nothing.
                  Default false.
                type: boolean
              enforceNodeGroupMinSize:
                description: EnforceNodeGroupMinSize grows groups that are below their
                  minimum. Default Disabled.
                enum:
                - Enabled
                - Disabled
                type: string
              expanders:
                description: Expanders narrow the choice of group, in order. With
                  none, the cheapest mix of groups wins.
                items:
                  enum:
                  - LeastWaste
                  - Priority
                  - Random
                  type: string
                maxItems: 3
                type: array
                x-kubernetes-list-type: set
              health:
                description: Health says how many unready nodes stop scaling.
                properties:
                  maxUnreadyPercent:
                    description: MaxUnreadyPercent is the share of unready nodes that
                      is tolerated. Default 45.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  okUnreadyCount:
                    description: OKUnreadyCount is the number of unready nodes that
                      is always tolerated. Default 3.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
              ignoreDaemonsetsUtilization:
                description: IgnoreDaemonsetsUtilization leaves DaemonSet and static
                  pods out of utilization. Default false.
                type: boolean
              limitsBasis:
                description: |-
                  LimitsBasis is how registered nodes count against resourceLimits. Capacity, with each node's
                  cores rounded up, is Cluster Autoscaler's arithmetic. Default Allocatable.
                enum:
                - Allocatable
                - Capacity
                type: string
              logVerbosity:
                description: LogVerbosity overrides the -v flag of headroom-scheduler.
                format: int32
                minimum: 0
                type: integer
              maxHoldPriority:
                description: |-
                  MaxHoldPriority caps the priority at which bookings and reservations hold their room.
                  Default 1000000000, which is just under the system priority classes.
                format: int32
                maximum: 1000000000
                type: integer
              maxNodeProvisionTime:
                description: MaxNodeProvisionTime is how long a machine has to become
                  a usable node. Default 15m.
                maxLength: 32
                pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                type: string
              maxPodGracePeriod:
                description: MaxPodGracePeriod caps an evicted pod's grace period,
                  in seconds. Default none.
                format: int32
                minimum: 0
                type: integer
              paused:
                description: |-
                  Paused buys, evicts and removes nothing, and undoes the drains under way. Unlike a dry run it keeps
                  the Lease, so that no other autoscaler takes over. Default false.
                type: boolean
              podPriorityThreshold:
                description: PodPriorityThreshold is the priority below which a pod
                  earns no node and keeps none. Default -10.
                format: int32
                type: integer
              preferences:
                description: |-
                  Preferences says whether purchases and removals keep to pods' soft topology spread, preferred
                  anti-affinity and preferred node affinity. Default Respect.
                enum:
                - Respect
                - Ignore
                type: string
              renewal:
                description: Renewal replaces nodes that are old, differ from their
                  template or have failed.
                properties:
                  deadline:
                    description: |-
                      Deadline is how long after a node fell due Jobs and do-not-disrupt annotations stop keeping it.
                      PodDisruptionBudgets still do. Default none.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  maxNodeAge:
                    description: |-
                      MaxNodeAge replaces each node at some point in the last tenth of this time, such as "720h".
                      Default none.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  onDrift:
                    description: OnDrift replaces a Machine that differs from its
                      MachineSet's template. Default false.
                    type: boolean
                  onFailure:
                    description: |-
                      OnFailure replaces nodes that are unhealthy or interrupted, outside the disruption budgets.
                      By default interrupted nodes are replaced, and unhealthy ones too if maxNodeAge or onDrift is set.
                    type: boolean
                  unhealthyAfter:
                    description: UnhealthyAfter is how long a node must have been
                      not Ready to be unhealthy. Default 5m.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                type: object
              resourceLimits:
                description: ResourceLimits bound the whole cluster, nodes in no group
                  included.
                properties:
                  cores:
                    description: Cores is in whole cores. Default 0 to 320000.
                    properties:
                      max:
                        description: Max is the total that scale-up does not go above.
                        format: int32
                        minimum: 0
                        type: integer
                      min:
                        description: Min is the total that scale-down does not go
                          below.
                        format: int32
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: min must not be above max
                      rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                  gpus:
                    description: GPUs has one limit for each type of GPU.
                    items:
                      description: GPULimit bounds the GPUs of one type.
                      properties:
                        max:
                          description: Max is the total that scale-up does not go
                            above.
                          format: int32
                          minimum: 0
                          type: integer
                        min:
                          description: Min is the total that scale-down does not go
                            below.
                          format: int32
                          minimum: 0
                          type: integer
                        type:
                          description: Type is a value of the node label cluster-api/accelerator.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                      required:
                      - type
                      type: object
                      x-kubernetes-validations:
                      - message: min must not be above max
                        rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - type
                    x-kubernetes-list-type: map
                  maxCostPerHour:
                    description: MaxCostPerHour caps the hourly bill for the machines
                      of all groups, such as "25.50". Default none.
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,6})?$
                    type: string
                  maxNodesTotal:
                    description: MaxNodesTotal is the most nodes, control plane included.
                      Default 0, which is no limit.
                    format: int32
                    minimum: 0
                    type: integer
                  memory:
                    description: Memory is in GiB. Default 0 to 6400000.
                    properties:
                      max:
                        description: Max is the total that scale-up does not go above.
                        format: int32
                        minimum: 0
                        type: integer
                      min:
                        description: Min is the total that scale-down does not go
                          below.
                        format: int32
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: min must not be above max
                      rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                type: object
              scaleDown:
                description: ScaleDown says when to remove nodes.
                properties:
                  cordonNodeBeforeTerminating:
                    description: CordonNodeBeforeTerminating cordons a node once its
                      Machine is being deleted. Default Enabled.
                    enum:
                    - Enabled
                    - Disabled
                    type: string
                  delayAfterAdd:
                    description: DelayAfterAdd pauses a group's scale-down after that
                      group grew. Default 10m.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  delayAfterDelete:
                    description: DelayAfterDelete pauses all scale-down after a removal.
                      Default 0s.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  delayAfterFailure:
                    description: DelayAfterFailure pauses all scale-down after a failed
                      removal. Default 3m.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  enabled:
                    description: Enabled allows nodes to be removed. Default true.
                    type: boolean
                  gpuUtilizationThreshold:
                    description: GPUUtilizationThreshold is the same for the GPUs
                      of a GPU node. Default "0.5".
                    maxLength: 32
                    pattern: ^0?\.[0-9]*[1-9][0-9]*$
                    type: string
                  runningJobs:
                    description: |-
                      RunningJobs is what a drain does with a Job's pod. Wait keeps the node until the pod ends, unless it is
                      safe to evict or its Job ignores disruptions. Evict moves it unless that would fail the Job. Default Wait.
                    enum:
                    - Wait
                    - Evict
                    type: string
                  singleReplicas:
                    description: |-
                      SingleReplicas is what a drain does with the only replica of a workload. Surge has its successor
                      Ready first. Where two may not run at once, the node is then not removed for cost. Keep leaves the
                      node alone in any case. Default Surge.
                    enum:
                    - Evict
                    - Surge
                    - Keep
                    type: string
                  softTaint:
                    description: SoftTaint has no effect. Steering taints unneeded
                      nodes.
                    enum:
                    - Enabled
                    - Disabled
                    type: string
                  steering:
                    description: |-
                      Steering empties the nodes that the cluster does not need, and keeps spare room together, without evicting:
                      new pods avoid such nodes, and ReplicaSets that scale in take their pods first. Default Enabled.
                    enum:
                    - Enabled
                    - Disabled
                    type: string
                  unneededTime:
                    description: UnneededTime is how long a Ready node must be removable
                      before it goes. Default 10m.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  unreadyTime:
                    description: UnreadyTime is the same for a node that is not Ready.
                      Default 20m.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  utilizationThreshold:
                    description: |-
                      UtilizationThreshold is the share of a node's CPU or memory that may be requested for the node
                      to be removable. Default "0.5".
                    maxLength: 32
                    pattern: ^0?\.[0-9]*[1-9][0-9]*$
                    type: string
                type: object
              scaleUp:
                description: ScaleUp says when to add nodes.
                properties:
                  bindPlannedPods:
                    description: |-
                      BindPlannedPods lets Headroom bind the default scheduler's pending pods to the new nodes that
                      were bought for them. Turn it off if that scheduler has filters of its own. Default true.
                    type: boolean
                  newPodScaleUpDelay:
                    description: NewPodScaleUpDelay is how old a pending pod must
                      be to earn a node. Default 0s.
                    maxLength: 32
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                type: object
              skipNodesWithLocalStorage:
                description: SkipNodesWithLocalStorage keeps nodes whose pods have
                  hostPath or emptyDir volumes. Default true.
                type: boolean
              startupTaints:
                description: StartupTaints are the keys of taints that mean that a
                  node is still starting.
                items:
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              statusTaints:
                description: StatusTaints are the keys of taints that say nothing
                  about a group's next node.
                items:
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              templateReserve:
                description: TemplateReserve is what the system is taken to keep of
                  a node, until one of its group is seen.
                properties:
                  cpu:
                    anyOf:
                    - type: integer
                    - type: string
                    description: CPU defaults to 500m, and on OpenShift to what it
                      reserves of a large machine.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  ephemeralStoragePercent:
                    description: EphemeralStoragePercent is the share of the disk
                      that pods cannot have. Default 15.
                    format: int32
                    maximum: 25
                    minimum: 0
                    type: integer
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Memory defaults to 1536Mi, and on OpenShift to what
                      it reserves of a large machine.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                type: object
              waitTarget:
                description: WaitTarget keeps the least spare room with which a share
                  of all new pods finds a Ready node at once. Default none.
                properties:
                  maxCostPercent:
                    description: MaxCostPercent is the most that the room may add
                      to the price of the groups' machines. Default 15.
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  namespaceSelector:
                    description: NamespaceSelector says whose pods count. Default
                      all.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  percent:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Percent is the share of new pods that should not
                      wait for a machine, from 1 to "99.999". A fraction needs quotes.
                    pattern: ^[1-9][0-9]?(\.[0-9]{1,3})?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be from 1 to 99.999
                      rule: type(self) != int || self >= 1 && self <= 99
                  seed:
                    description: |-
                      Seed is a history to start from, as `kubectl headroom replay --save-policy` writes it. A new seed
                      replaces what was learned.
                    format: byte
                    maxLength: 700000
                    type: string
                  timeZone:
                    description: TimeZone is the IANA name of the clock that the cluster's
                      days follow. Default UTC.
                    maxLength: 64
                    type: string
                required:
                - percent
                type: object
            type: object
          status:
            description: HeadroomConfigStatus says whether the configuration is in
              force.
            properties:
              conditions:
                description: Conditions are Valid and Active, and TargetMet with a
                  waitTarget.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: ObservedGeneration is the generation that the conditions
                  describe.
                format: int64
                type: integer
              waitTarget:
                description: WaitTarget is set while spec.waitTarget is.
                properties:
                  chunks:
                    description: Chunks is what this source asks for.
                    format: int32
                    type: integer
                  costPerHour:
                    description: CostPerHour is the price of the share of nodes that
                      those take, to three digits.
                    type: string
                  countedUntil:
                    description: CountedUntil is the creation time up to which pods
                      are in days.
                    format: date-time
                    type: string
                  days:
                    description: Days counts the new pods of today and of the seven
                      days before, oldest first.
                    items:
                      description: DayOfPods counts the pods that were created on
                        one day.
                      properties:
                        date:
                          description: Date is the day, in the waitTarget's time zone.
                          type: string
                        limited:
                          description: Limited is how many of those waited while a
                            limit kept the room down.
                          format: int64
                          type: integer
                        pods:
                          description: Pods is how many were created.
                          format: int64
                          type: integer
                        waited:
                          description: Waited is how many of those waited for a node.
                          format: int64
                          type: integer
                      required:
                      - date
                      - pods
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-type: atomic
                  history:
                    description: History is what was learned, in a form that only
                      Headroom reads. It can be the seed of another object of this
                      kind.
                    format: byte
                    maxLength: 700000
                    type: string
                  limit:
                    description: Limit is what last kept the room below what the target
                      needs.
                    properties:
                      message:
                        description: Message names the limit.
                        type: string
                      reason:
                        description: Reason is the one that TargetMet gives for it.
                        type: string
                      until:
                        description: Until is when it last applied. It is empty while
                          it does.
                        format: date-time
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                  measuredPercent:
                    description: MeasuredPercent is the share of the new pods in days
                      that did not wait. It is empty if there were none.
                    type: string
                  room:
                    description: Room says what the chunks of the cluster's waitTarget
                      are.
                    items:
                      description: PooledRoom is the chunks of one size that the cluster's
                        waitTarget keeps for pods that can share room.
                      properties:
                        chunks:
                          description: Chunks is how many are wanted.
                          format: int32
                          type: integer
                        for:
                          description: For says where those pods can run.
                          type: string
                        ready:
                          description: Ready is how many of them fit Ready nodes.
                          format: int32
                          type: integer
                        requests:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: Requests are those of one chunk.
                          type: object
                      required:
                      - chunks
                      - for
                      - ready
                      - requests
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  seed:
                    description: Seed is a digest of the seed that the history started
                      from.
                    type: string
                  why:
                    description: Why says how that number came about.
                    type: string
                  workload:
                    description: Workload is the kind and name that a BufferPolicy's
                      history is of. It is empty for the cluster's.
                    type: string
                required:
                - chunks
                - countedUntil
                - history
                - workload
                type: object
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name must be default
          rule: self.metadata.name == 'default'
    served: true
    storage: true
    subresources:
      status: {}
