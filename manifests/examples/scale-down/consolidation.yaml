# Swap nodes for cheaper ones, a fifth of them at a time, and never during office hours.
apiVersion: headroom.dev/v1alpha1
kind: HeadroomConfig
metadata:
  name: default
spec:
  consolidation:
    policy: Replace
    after: 15m
    minSavingsPercent: 15
  disruptionBudgets:
    - nodes: 20%
    - nodes: 0
      schedule: "0 8 * * 1-5"
      duration: 10h
      timeZone: Europe/Berlin
