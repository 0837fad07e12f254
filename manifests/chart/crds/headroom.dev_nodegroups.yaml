---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodegroups.headroom.dev
spec:
  group: headroom.dev
  names:
    categories:
    - headroom
    kind: NodeGroup
    listKind: NodeGroupList
    plural: nodegroups
    singular: nodegroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.min
      name: Min
      type: integer
    - jsonPath: .status.max
      name: Max
      type: integer
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.ready
      name: Ready
      type: integer
    - jsonPath: .status.upcoming
      name: Upcoming
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Active")].status
      name: Active
      type: string
    - jsonPath: .status.conditions[?(@.type=="CanScaleUp")].reason
      name: Scale-up
      type: string
    - jsonPath: .status.planned.replicas
      name: Planned
      priority: 1
      type: integer
    - jsonPath: .status.bootSeconds
      name: Boot
      priority: 1
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeGroup is Headroom's record of one MachineSet or MachineDeployment: what it reports about the
          group, and what it must remember across a restart. Users never write one.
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
            description: NodeGroupSpec names the group.
            properties:
              group:
                description: Group is the group's id, "<Kind>/<namespace>/<name>".
                maxLength: 384
                type: string
                x-kubernetes-validations:
                - message: group is immutable
                  rule: self == oldSelf
            required:
            - group
            type: object
          status:
            description: NodeGroupStatus is the state of a group and of the operations
              on it.
            properties:
              backoff:
                description: Backoff is the group's latest failure to grow. It is
                  forgotten after three hours.
                properties:
                  failures:
                    description: Failures counts the periods so far. Each is twice
                      as long as the last, from 5 to 30 minutes.
                    format: int32
                    type: integer
                  message:
                    description: Message is the provider's error, or names the other
                      writer.
                    type: string
                  reason:
                    description: Reason is the kind of failure.
                    type: string
                  since:
                    description: Since is the time of the failure.
                    format: date-time
                    type: string
                  until:
                    description: Until is when the group may be tried again.
                    format: date-time
                    type: string
                required:
                - failures
                - reason
                - since
                - until
                type: object
              bootSeconds:
                description: BootSeconds is the measured time from a machine's creation
                  to its node being Ready.
                format: int32
                type: integer
              conditions:
                description: Conditions holds Active, CanScaleUp and CanScaleDown.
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
              failed:
                description: Failed is how many machines reported an error or ran
                  out of time to join.
                format: int32
                type: integer
              kept:
                description: Kept says why nodes stay. Past the limit, the rarest
                  reasons are the ones listed.
                items:
                  description: KeptNode is why one node stays.
                  properties:
                    message:
                      description: Message is for people.
                      type: string
                    node:
                      description: Node is the node's name.
                      type: string
                    reason:
                      description: Reason is one CamelCase word.
                      type: string
                  required:
                  - node
                  - reason
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-type: atomic
              keptByReason:
                additionalProperties:
                  format: int32
                  type: integer
                description: KeptByReason counts all nodes that stay, listed or not.
                type: object
              lastDelete:
                description: LastDelete is when a node of the group was last removed.
                format: date-time
                type: string
              lastFailedRemoval:
                description: LastFailedRemoval is when a removal was last rolled back.
                format: date-time
                type: string
              lastReversal:
                description: LastReversal is when another writer last undid a scale-up.
                format: date-time
                type: string
              lastScaleUp:
                description: LastScaleUp is the latest order for machines.
                properties:
                  from:
                    description: From is the size before.
                    format: int32
                    type: integer
                  outstanding:
                    description: Outstanding is how many machines of this and earlier
                      orders have yet to join.
                    format: int32
                    type: integer
                  superseded:
                    description: Superseded is set once the replicas were lowered
                      again, by Headroom or by another writer.
                    type: boolean
                  time:
                    description: Time is when the replicas were written.
                    format: date-time
                    type: string
                  to:
                    description: To is the size after.
                    format: int32
                    type: integer
                required:
                - from
                - time
                - to
                type: object
              max:
                description: Max is the group's upper bound.
                format: int32
                type: integer
              min:
                description: Min is the group's lower bound.
                format: int32
                type: integer
              planned:
                description: Planned is what Headroom would do. It is set only while
                  Headroom is not acting.
                properties:
                  removals:
                    description: Removals are the first of the nodes that would go.
                    items:
                      type: string
                    maxItems: 500
                    type: array
                    x-kubernetes-list-type: atomic
                  replicas:
                    description: Replicas is the size that the group would have.
                    format: int32
                    type: integer
                required:
                - replicas
                type: object
              ready:
                description: Ready is how many machines have a Ready node.
                format: int32
                type: integer
              removals:
                description: Removals are the machines on their way out.
                items:
                  description: Removal is one machine on its way out.
                  properties:
                    cause:
                      description: Cause is why the machine goes.
                      type: string
                    drain:
                      description: Drain is true if the node had pods to evict.
                      type: boolean
                    generation:
                      description: |-
                        Generation is that of the MachineSet or MachineDeployment just before the decrement. While it
                        is unchanged, the decrement has not happened.
                      format: int64
                      type: integer
                    machine:
                      description: Machine is the Machine's name.
                      type: string
                    message:
                      description: Message says why the removal is rolled back.
                      type: string
                    node:
                      description: Node is empty for a machine that never joined.
                      type: string
                    since:
                      description: Since is when the step began.
                      format: date-time
                      type: string
                    step:
                      description: Step is what happens next.
                      enum:
                      - Tainting
                      - Draining
                      - Marking
                      - Marked
                      - Decrementing
                      - RollingBack
                      type: string
                  required:
                  - cause
                  - machine
                  - since
                  - step
                  type: object
                maxItems: 500
                type: array
                x-kubernetes-list-type: atomic
              replicas:
                description: Replicas is the group's target size.
                format: int32
                type: integer
              unneeded:
                description: Unneeded are the nodes that could go, and since when.
                items:
                  description: UnneededNode is one node's scale-down timer.
                  properties:
                    node:
                      description: Node is the node's name.
                      type: string
                    since:
                      description: Since is when the node became removable.
                      format: date-time
                      type: string
                  required:
                  - node
                  - since
                  type: object
                maxItems: 5000
                type: array
                x-kubernetes-list-type: atomic
              unready:
                description: Unready is how many machines have a node that stopped
                  being Ready.
                format: int32
                type: integer
              upcoming:
                description: Upcoming is how many replicas have yet to join.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
