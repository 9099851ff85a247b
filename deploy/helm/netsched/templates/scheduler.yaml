{{- if .Values.scheduler.enabled }}
{{- $scheduler := .Values.scheduler }}
{{- $me := list . "scheduler" }}
{{- /* Providers add suffixes, as in v1.30.4-eks-a737599, that the upstream image's tags lack. */}}
{{- $version := semver .Capabilities.KubeVersion.Version }}
{{- $tag := $scheduler.image.tag | default (printf "v%d.%d.%d" $version.Major $version.Minor $version.Patch) }}
{{- /* A tag that names no version is taken to be the cluster's. */}}
{{- $binary := regexFind `^v?1\.[0-9]+` $tag | default (printf "%d.%d" $version.Major $version.Minor) }}
{{- if ($scheduler.featureGates | default dict).CoordinatedLeaderElection }}
{{- fail "scheduler.featureGates: with CoordinatedLeaderElection the second scheduler would be Ready and never lead" }}
{{- end }}
{{- $config := include "netsched.schedulerConfig" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "netsched.metadata" $me | nindent 2 }}
spec:
  replicas: {{ $scheduler.replicas }}
  {{- include "netsched.rollout" . | nindent 2 }}
  selector:
    matchLabels:
      {{- include "netsched.selector" "scheduler" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "netsched.readerLabels" (list . "scheduler") | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (sha256sum $config)) $scheduler.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: netsched-scheduler
      priorityClassName: netsched-scheduler-nonpreempting
      {{- include "netsched.podSpec" (list . $scheduler) | nindent 6 }}
      {{- include "netsched.spread" $me | nindent 6 }}
      containers:
        - name: kube-scheduler
          image: {{ printf "%s:%s" $scheduler.image.repository $tag | quote }}
          {{- include "netsched.containerSecurity" . | nindent 10 }}
          command: [kube-scheduler]
          args:
            - --config=/run/netsched/scheduler/config.yaml
            - --logging-format={{ .Values.logFormat }}
            # Only the health page is used, so it needs no rights in kube-system.
            - --authentication-skip-lookup=true
            {{- with $scheduler.emulatedVersion }}
            - --emulated-version={{ . }}
            {{- end }}
            {{- range $gate, $on := $scheduler.featureGates }}
            - --feature-gates={{ $gate }}={{ $on }}
            {{- end }}
            {{- range $scheduler.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10259}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            initialDelaySeconds: 15
            timeoutSeconds: 5
            failureThreshold: 6
          # /readyz, new in 1.31, fails until the scheduler has listed every kind that it needs.
          readinessProbe:
            httpGet: {path: {{ semverCompare ">=1.31" $binary | ternary "/readyz" "/healthz" }}, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            {{- toYaml $scheduler.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /run/netsched/scheduler, readOnly: true}
        {{- include "netsched.scorerContainer" (list . true) | nindent 8 }}
      volumes:
        - name: config
          configMap: {name: netsched-scheduler}
        {{- include "netsched.prometheusVolume" . | nindent 8 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "netsched.metadata" $me | nindent 2 }}
data:
  config.yaml: |
    {{- $config | nindent 4 }}
---
{{ include "netsched.disruptionBudget" $me }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "netsched.clusterMetadata" (list . "scheduler-nonpreempting") | nindent 2 }}
value: 1000000000
preemptionPolicy: Never
description: First in line for room, as pods that name the netsched scheduler stay Pending while none of its replicas runs.
---
{{ include "netsched.account" $me }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "netsched.clusterMetadata" $me | nindent 2 }}
rules:
  {{- include "netsched.scorerRules" . | nindent 2 }}
{{- /* The cluster's own roles always match what its version of kube-scheduler needs. */}}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: netsched-as-{{ . }}
  labels:
    {{- include "netsched.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
{{ include "netsched.subjects" $me }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "netsched.metadata" $me | nindent 2 }}
rules:
  {{- include "netsched.leaseRules" "scheduler" | nindent 2 }}
---
{{ include "netsched.roleBinding" $me }}
{{- end }}
