# The first configuration of an install without Helm. Create it before the daemons start:
# with only a ClusterAutoscaler to go by, Headroom would act at once.
apiVersion: headroom.dev/v1alpha1
kind: HeadroomConfig
metadata:
  name: default
spec:
  dryRun: true
