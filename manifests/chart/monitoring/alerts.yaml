groups:
  - name: headroom
    rules:
      - alert: HeadroomNotPlanning
        expr: absent(headroom_active)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No Headroom scheduler reports a plan, so no group is resized.
          description: Check the headroom-scheduler pods. If they run, the leader's log says why it cannot plan.
      - alert: HeadroomControllerDown
        expr: absent(leader_election_master_status{name="headroom-controller"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No Headroom controller leads, so changes to buffers and requests get no answer.
          description: Check the headroom-controller pods.
      - alert: HeadroomStoppedActing
        expr: max(headroom_active) == 0 and max(max_over_time(headroom_active[1d])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Headroom resized groups within the last day, and is now paused or only reports.
          description: kubectl headroom status says why.
      - alert: HeadroomAutoscalerRestarting
        expr: sum(increase(headroom_autoscaler_restarts_total[15m])) > 2
        labels: {severity: warning}
        annotations:
          summary: Headroom's autoscaler keeps failing and starting over.
          description: The leading headroom-scheduler pod logs the cause.
      - alert: HeadroomRoomNotReady
        expr: (headroom_chunks_wanted - headroom_chunks_ready - headroom_chunks_upcoming > 0) and on () max(headroom_active) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} lacks room for {{ $value }} pods."
          description: Its conditions give the cause, as does kubectl headroom status.
      - alert: HeadroomScaleUpsFailing
        expr: sum by (reason) (increase(cluster_autoscaler_failed_scale_ups_total[1h])) > 2
        labels: {severity: warning}
        annotations:
          summary: "Scale-ups keep failing: {{ $labels.reason }}."
          description: kubectl get nodegroups shows which groups are backing off.
      - alert: HeadroomNotSafeToScale
        expr: max(cluster_autoscaler_cluster_safe_to_autoscale) == 0 and on () max(headroom_active) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Too many nodes are unready, so Headroom resizes nothing.
          description: Mend or remove the unready nodes.
      - alert: HeadroomPodsUnschedulable
        expr: max(headroom_unplaced_pods) > 0 and on () max(headroom_active) == 1
        for: 20m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} pods have no node, and none is on its way."
          description: kubectl headroom explain pod NAME says why, group by group.
      - alert: HeadroomRenewalOverdue
        expr: max by (node, cause, reason, pod_name) (headroom_node_renewal_due and on (node) headroom_node_renewal_due offset 1d) and on () max(headroom_active) == 1
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} has been due for renewal ({{ $labels.cause }}) for a day: {{ $labels.reason }} {{ $labels.pod_name }}"
          description: kubectl headroom explain node NAME says what keeps it.
