# headroom-scheduler --config: one process in place of kube-scheduler.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
    plugins:
      multiPoint:
        enabled:
          - name: Headroom
    pluginConfig:
      - name: Headroom
        args:
          weights: {packing: 0} # These pods spread as they did before.
  - schedulerName: headroom
