{{- /* A hook, so that it exists before the daemons start and is no part of the release afterwards. */}}
{{- if not (include "headroom.liveConfig" . | fromYaml) }}
apiVersion: headroom.dev/v1alpha1
kind: HeadroomConfig
metadata:
  name: default
  annotations:
    helm.sh/hook: pre-install
spec:
  {{- toYaml .Values.initialConfig | nindent 2 }}
{{- end }}
