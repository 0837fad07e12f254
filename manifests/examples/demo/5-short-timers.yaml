# Give idle nodes back after seconds instead of ten minutes. Other fields still come from the ClusterAutoscaler.
apiVersion: headroom.dev/v1alpha1
kind: HeadroomConfig
metadata:
  name: default
spec:
  scaleDown:
    unneededTime: 5s
    delayAfterAdd: 5s
