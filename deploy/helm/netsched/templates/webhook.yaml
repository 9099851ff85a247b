{{- if .Values.webhook.enabled }}
{{- $webhook := .Values.webhook }}
{{- $me := list . "webhook" }}
{{- $hardLimits := and .Values.scheduler.enabled .Values.scheduler.hardLimits }}
{{- if and $webhook.hostNetwork (eq (int $webhook.port) 10250) }}
{{- fail "webhook.port: on the host's network 10250 is the kubelet's, so choose another" }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "netsched.clusterMetadata" $me | nindent 2 }}
  annotations:
    # AKS would add to the namespaceSelector, and Helm's next server-side apply would conflict with that.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: steer.scheduling.mygroup.io
    admissionReviewVersions: [v1]
    # The replicas add the caBundle, and a secret path.
    clientConfig:
      service: {name: netsched-webhook, namespace: {{ .Release.Namespace | quote }}}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    namespaceSelector:
      matchLabels: {scheduling.mygroup.io/steer: enabled}
    # These do not even wait for an answer.
    objectSelector:
      matchExpressions:
        - {key: scheduling.mygroup.io/steer, operator: NotIn, values: [disabled]}
        - {key: app.kubernetes.io/name, operator: NotIn, values: [netsched]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
  {{- if .Values.routes.enabled }}
  - name: route.scheduling.mygroup.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: netsched-webhook, namespace: {{ .Release.Namespace | quote }}}
    rules:
      - apiGroups: [discovery.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [endpointslices]
        scope: Namespaced
    namespaceSelector:
      matchLabels: {scheduling.mygroup.io/route: enabled}
    # A slice has its Service's labels.
    objectSelector:
      matchLabels: {endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}
      matchExpressions:
        - {key: scheduling.mygroup.io/route, operator: NotIn, values: [disabled]}
        - {key: service.kubernetes.io/headless, operator: DoesNotExist}
        - {key: app.kubernetes.io/name, operator: NotIn, values: [netsched]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "netsched.metadata" $me | nindent 2 }}
spec:
  replicas: {{ $webhook.replicas }}
  {{- include "netsched.rollout" . | nindent 2 }}
  selector:
    matchLabels:
      {{- include "netsched.selector" "webhook" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "netsched.readerLabels" $me | nindent 8 }}
      {{- with $webhook.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: netsched-webhook
      {{- if $webhook.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "netsched.podSpec" (list . $webhook) | nindent 6 }}
      {{- include "netsched.spread" $me | nindent 6 }}
      containers:
        - name: webhook
          {{- include "netsched.image" . | nindent 10 }}
          command: [netsched, webhook]
          args:
            - --address=:{{ $webhook.port }}
            - --metrics-address=:9765
            - --pod-ip=$(POD_IP)
            - --leader-lease={{ .Release.Namespace }}/netsched-webhook
            {{- if $hardLimits }}
            - --hard-limits
            - --scheduler-lease={{ .Release.Namespace }}/netsched-scheduler
            {{- end }}
            {{- if .Values.routes.enabled }}
            - --route-window={{ .Values.routes.window }}
            {{- end }}
            {{- include "netsched.plannerArgs" . | nindent 12 }}
          {{- include "netsched.podIP" . | nindent 10 }}
          ports:
            - {name: webhook, containerPort: {{ $webhook.port }}}
            - {name: metrics, containerPort: 9765}
          {{- /* A replica that is starved of CPU only leaves the Service. A restart would have it list the cluster again. */}}
          {{- include "netsched.probes" (list "webhook" 3 12 "HTTPS") | nindent 10 }}
          # Calls still come until every node knows that this replica is going.
          lifecycle:
            preStop:
              exec: {command: [sleep, "3"]}
          resources:
            {{- toYaml $webhook.resources | nindent 12 }}
          {{- include "netsched.prometheusMount" . | nindent 10 }}
      {{- with include "netsched.prometheusVolume" . }}
      volumes:
        {{- . | nindent 8 }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "netsched.metadata" $me | nindent 2 }}
spec:
  selector:
    {{- include "netsched.selector" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
{{ include "netsched.disruptionBudget" $me }}
---
{{ include "netsched.account" $me }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "netsched.clusterMetadata" $me | nindent 2 }}
rules:
  {{- include "netsched.scorerRules" . | nindent 2 }}
  {{- include "netsched.webhookRule" (list . "get, update") | nindent 2 }}
  {{- if .Values.routes.enabled }}
  {{- include "netsched.hintRules" "get, patch" | nindent 2 }}
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "netsched.metadata" $me | nindent 2 }}
rules:
  {{- include "netsched.leaseRules" "webhook" | nindent 2 }}
  {{- if $hardLimits }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [netsched-scheduler]
    verbs: [get]
  {{- end }}
---
{{ include "netsched.roleBinding" $me }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "netsched.metadata" $me | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "netsched.selector" "webhook" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # No selector can name the apiserver. A caller that lacks the secret path is refused.
    - ports:
        - {port: {{ $webhook.port }}, protocol: TCP}
    - from:
        {{- toYaml .Values.networkPolicy.metricsFrom | nindent 8 }}
      ports:
        - {port: 9765, protocol: TCP}
{{- end }}
{{- end }}
