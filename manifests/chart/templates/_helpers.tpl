{{/* Names are fixed, because a cluster has one Headroom. */}}

{{/* The labels that select a component's pods. Takes the component's name. */}}
{{- define "headroom.labels" -}}
app.kubernetes.io/name: headroom
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The metadata of a component's namespaced objects. Takes the root and the component's name. */}}
{{- define "headroom.metadata" -}}
name: headroom-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "headroom.labels" (last .) | nindent 2 }}
{{- end }}

{{/* A binding's subjects: the component's ServiceAccount. Takes the root and the component's name. */}}
{{- define "headroom.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: headroom-{{ last . }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* Pod fields that all pods share. No user ID is set, so that OpenShift's restricted SCC can choose one. */}}
{{- define "headroom.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
nodeSelector:
  {{- toYaml (merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux")) | nindent 2 }}
{{- with .Values.nodeRoleLabels }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        {{- range . }}
        - matchExpressions:
            - {key: {{ quote . }}, operator: Exists}
        {{- end }}
{{- end }}
tolerations:
  {{- range .Values.nodeRoleLabels }}
  - {key: {{ quote . }}, operator: Exists}
  {{- end }}
  {{- with .Values.tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Container fields that all containers share. */}}
{{- define "headroom.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* The flags that say where the machines are, for the scheduler and its clean-up. */}}
{{- define "headroom.machineArgs" -}}
{{- with .Values.scheduler.machineNamespace }}
- {{ printf "--machine-namespace=%s" . | quote }}
{{- end }}
{{- if .Values.scheduler.managementKubeconfigSecret }}
- --management-kubeconfig=/etc/headroom/management/value
{{- end }}
{{- end }}

{{/* The scheduler's mounts and volumes. It ends a pod's only container. */}}
{{- define "headroom.schedulerVolumes" -}}
{{- $secret := .Values.scheduler.managementKubeconfigSecret }}
{{- if or $secret .Values.scheduler.config }}
    volumeMounts:
      {{- if .Values.scheduler.config }}
      - {name: config, mountPath: /etc/headroom/config, readOnly: true}
      {{- end }}
      {{- if $secret }}
      - {name: management, mountPath: /etc/headroom/management, readOnly: true}
      {{- end }}
volumes:
  {{- if .Values.scheduler.config }}
  - name: config
    configMap:
      name: headroom-scheduler
  {{- end }}
  {{- if $secret }}
  - name: management
    secret:
      secretName: {{ quote $secret }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The cluster's HeadroomConfig as YAML, or nothing. */}}
{{- define "headroom.liveConfig" -}}
{{- if .Capabilities.APIVersions.Has "headroom.dev/v1alpha1/HeadroomConfig" }}
{{- lookup "headroom.dev/v1alpha1" "HeadroomConfig" "" "default" | toYaml }}
{{- end }}
{{- end }}
