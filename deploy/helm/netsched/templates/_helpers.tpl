{{/* Names are fixed, not taken from the release: a cluster has one NetworkTopology, and so one netsched. */}}

{{- define "netsched.labels" -}}
app.kubernetes.io/name: netsched
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "netsched.monitoringLabels" -}}
{{ mergeOverwrite (include "netsched.labels" . | fromYaml) .Values.monitoring.labels | toYaml }}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "netsched.selector" -}}
app.kubernetes.io/name: netsched
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* These two take a list of the root and a component's name. */}}
{{- define "netsched.clusterMetadata" -}}
name: netsched-{{ last . }}
labels:
  {{- include "netsched.labels" (first .) | nindent 2 }}
  app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "netsched.metadata" -}}
{{ include "netsched.clusterMetadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* What every pod's spec has. Takes a list of the root and a component's values. */}}
{{- define "netsched.podSpec" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a list of the root and a component's name. Soft, so that a one-node cluster still runs every replica. */}}
{{- define "netsched.spread" -}}
topologySpreadConstraints:
  {{- range list (first .).Values.zoneLabel "kubernetes.io/hostname" | uniq }}
  - topologyKey: {{ . | quote }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "netsched.selector" (last $) | nindent 8 }}
  {{- end }}
{{- end }}

{{- define "netsched.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- define "netsched.imageOnly" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "netsched.image" -}}
{{ include "netsched.imageOnly" . }}
{{ include "netsched.containerSecurity" . }}
{{- end }}

{{/* Takes a list of a port's name, the probes' period and the liveness probe's failure threshold, then "HTTPS" if it is. */}}
{{- define "netsched.probes" -}}
{{- $scheme := has "HTTPS" . | ternary ", scheme: HTTPS" "" -}}
startupProbe:
  httpGet: {path: /healthz, port: {{ first . }}{{ $scheme }}}
  periodSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: {{ first . }}{{ $scheme }}}
  timeoutSeconds: 5
  periodSeconds: {{ index . 1 }}
  failureThreshold: {{ index . 2 }}
  # A frozen process does not act on SIGTERM.
  terminationGracePeriodSeconds: 2
readinessProbe:
  httpGet: {path: /readyz, port: {{ first . }}{{ $scheme }}}
  timeoutSeconds: 5
  periodSeconds: {{ index . 1 }}
{{- end }}

{{/* However many replicas there are, none goes until a new one is Ready and has stayed so. */}}
{{- define "netsched.rollout" -}}
minReadySeconds: 5
strategy:
  rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
{{- end }}

{{/* Takes a list of the root and a component's name. */}}
{{- define "netsched.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "netsched.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A replica that is not ready must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "netsched.selector" (last .) | nindent 6 }}
{{- end }}

{{/* A value as its user wrote it. Printed plainly, 1000000 from a values file would be 1e+06. */}}
{{- define "netsched.text" -}}
{{ ternary . (toJson .) (kindIs "string" .) }}
{{- end }}

{{/* One argument from a user's text. The kubelet would expand $(NAME) in it, unless $ is doubled. */}}
{{- define "netsched.arg" -}}
- {{ replace "$" "$$" . | toJson }}
{{- end }}

{{/* The labels of a pod that reads Prometheus. Takes a list of the root and a component's name. */}}
{{- define "netsched.readerLabels" -}}
{{ include "netsched.selector" (last .) }}
{{- if eq (print (first .).Values.prometheus.auth) "azure" }}
azure.workload.identity/use: "true"
{{- end }}
{{- end }}

{{- define "netsched.prometheusArgs" -}}
{{- $prometheus := .Values.prometheus -}}
{{ include "netsched.arg" (print "--zone-label=" .Values.zoneLabel) }}
{{ include "netsched.arg" (print "--prometheus-url=" $prometheus.url) }}
{{- range $name, $value := $prometheus.headers }}
{{ include "netsched.arg" (print "--prometheus-header=" $name "=" (include "netsched.text" $value)) }}
{{- end }}
{{- range $label, $value := $prometheus.matchers }}
{{ include "netsched.arg" (print "--prometheus-matcher=" $label "=" (include "netsched.text" $value)) }}
{{- end }}
{{- with $prometheus.auth }}
- --prometheus-auth={{ . }}
{{- end }}
{{- with $prometheus.username }}
{{ include "netsched.arg" (print "--prometheus-username=" .) }}
{{- end }}
{{- $keys := dict "token" $prometheus.tokenKey "password" $prometheus.passwordKey "ca" $prometheus.caKey "cert" $prometheus.clientCertKey "key" $prometheus.clientKeyKey }}
{{- range $flag, $key := $keys }}
{{- if $key }}
{{- $_ := required "prometheus.secretName must name the Secret that holds the prometheus.*Key entries" $prometheus.secretName }}
- --prometheus-{{ $flag }}-file=/run/netsched/prometheus/{{ $key }}
{{- end }}
{{- end }}
{{- end }}

{{/* The whole Secret, not a subPath, so that the kubelet passes rotations on. */}}
{{- define "netsched.prometheusMount" -}}
{{- if .Values.prometheus.secretName -}}
volumeMounts:
  - {name: prometheus, mountPath: /run/netsched/prometheus, readOnly: true}
{{- end }}
{{- end }}

{{/* Optional, or a missing Secret would keep kube-scheduler, in the same pod, from starting. */}}
{{- define "netsched.prometheusVolume" -}}
{{- with .Values.prometheus.secretName -}}
- name: prometheus
  secret: {secretName: {{ . | quote }}, optional: true}
{{- end }}
{{- end }}
