{{- $exporter := .Values.exporter -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "netsched.metadata" (list . "exporter") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "netsched.selector" "exporter" | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "netsched.selector" "exporter" | nindent 8 }}
        # A service mesh's proxy would finish every handshake itself, and hide the network's faults.
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
      annotations:
        {{- $unmeshed := dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" }}
        {{- merge (dict) $exporter.podAnnotations $unmeshed | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "netsched.podSpec" (list . $exporter) | nindent 6 }}
      {{- if $exporter.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - name: exporter
          {{- include "netsched.image" . | nindent 10 }}
          command: [netsched-exporter]
          args:
            - --node=$(NODE_NAME)
            - --peers=http://netsched-controller.{{ .Release.Namespace }}.svc:9764/peers/$(NODE_NAME)
            - --bandwidth-budget={{ include "netsched.text" $exporter.bandwidthBudget }}
            {{- with $exporter.allowEndpoints }}
            - --allow-endpoints={{ join "," . }}
            {{- end }}
            - --state-dir=/run/netsched/state
            - --log-format={{ .Values.logFormat }}
            {{- range $exporter.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: probe, containerPort: 9761, protocol: UDP}
            - {name: bandwidth, containerPort: 9761, protocol: TCP}
            - {name: metrics, containerPort: 9762}
          {{- include "netsched.probes" (list "metrics" 10 6) | nindent 10 }}
          resources:
            {{- toYaml $exporter.resources | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /run/netsched/state}
      volumes:
        # It outlives the container, so a crash loop cannot spend the bandwidth budget twice.
        - name: state
          emptyDir: {sizeLimit: 16Mi}
{{- /* A class's policy cannot be changed, so each has a name of its own. */}}
{{- $policies := dict "netsched-exporter-nonpreempting" "Never" "netsched-exporter" "PreemptLowerPriority" }}
{{- with get $policies $exporter.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "netsched.clusterMetadata" (list $ (trimPrefix "netsched-" $exporter.priorityClassName)) | nindent 2 }}
value: 1000
preemptionPolicy: {{ . }}
description: Above pods with no priority, so that the exporter is first in line for room on its node.
{{- end }}
