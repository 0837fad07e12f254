# Limits, consolidation, and no drains in office hours. Every field is optional.
apiVersion: headroom.dev/v1alpha1
kind: HeadroomConfig
metadata:
  name: default
spec:
  resourceLimits:
    maxNodesTotal: 100
    cores: {max: 800}
    gpus:
      - {type: nvidia-t4, max: 16}
  scaleDown:
    unneededTime: 5m
  consolidation:
    policy: Replace
  disruptionBudgets:
    - nodes: 20%
    - {nodes: 0, schedule: "0 9 * * 1-5", duration: 8h, timeZone: Europe/Berlin}
