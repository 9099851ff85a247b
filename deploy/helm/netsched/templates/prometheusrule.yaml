{{- /* Generated from the rule model in alerts/netsched_alerts. Do not edit. */ -}}
{{- if .Values.monitoring.operator }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: netsched
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netsched.monitoringLabels" . | nindent 4 }}
spec:
  groups:
    {{- range $group := (include "netsched.rules" . | fromYaml).groups }}
    {{- $size := int $.Values.monitoring.maxRulesPerGroup | default (len $group.rules) }}
    {{- range $at, $rules := chunk $size $group.rules }}
    - name: {{ $group.name }}{{ if $at }}-{{ add1 $at }}{{ end }}
      interval: {{ $group.interval }}
      rules:
        {{- toYaml $rules | nindent 8 }}
    {{- end }}
    {{- end }}
{{- end }}

{{- define "netsched.rules" }}
groups:
- name: netsched.network
  interval: {{ .Values.rules.interval }}
  rules:
  - record: link:netsched_rtt_seconds:avg
    expr: |-
      max by (cluster, source_node, target_node, source_zone, target_zone) (avg_over_time(netsched_link_rtt_seconds{ {{- .Values.rules.selector }}}[{{ .Values.rules.rttWindow }}]) and netsched_link_rtt_seconds{ {{- .Values.rules.selector }}})
  - record: node:netsched_retired:bool
    expr: |-
      group by (cluster, node) (last_over_time(netsched_node_retiring{ {{- .Values.rules.selector }}}[{{ .Values.rules.rttWindow }}])) unless on (cluster, node) max by (cluster, node, zone) (label_replace(label_replace(group by (cluster, target_node, target_zone) (link:netsched_rtt_seconds:avg), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)"))
  - record: link:netsched_probes:increase
    expr: |-
      (((max by (cluster, source_node, target_node, source_zone, target_zone) (increase(netsched_link_probes_total{ {{- .Values.rules.selector }}}[{{ .Values.rules.lossWindow }}]) > 0 and on (cluster, source_node, target_node, source_zone, target_zone) netsched_link_probes_total{ {{- .Values.rules.selector }}}))
      or
      (0 * group by (cluster, source_node, target_node, source_zone, target_zone) (((netsched_link_unanswered{ {{- .Values.rules.selector }}} and on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_observers:count, "source_node", "$1", "node", "(.*)")) and on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_observers:count, "target_node", "$1", "node", "(.*)")))
      or
      (netsched_link_unanswered{ {{- .Values.rules.selector }}} and netsched_link_unanswered{ {{- .Values.rules.selector }}} offset {{ .Values.rules.rttWindow }}))
        unless on (cluster, source_node, target_node, source_zone, target_zone) netsched_link_refused{ {{- .Values.rules.selector }}}
        unless on (cluster, source_node) (time() - netsched_probe_peer_list_timestamp_seconds{ {{- .Values.rules.selector }}} > {{ .Values.rules.staleSeconds }}))))
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_retired:bool, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_retired:bool, "target_node", "$1", "node", "(.*)")))
  - record: link:netsched_down:bool
    expr: |-
      group by (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_probes:increase unless on (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_rtt_seconds:avg or netsched_link_refused{ {{- .Values.rules.selector }}}))
  - record: link:netsched_loss_ratio:rate
    expr: |-
      (max by (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_down:bool))
      or
      (clamp_max(max by (cluster, source_node, target_node, source_zone, target_zone) (increase(netsched_link_probes_lost_total{ {{- .Values.rules.selector }}}[{{ .Values.rules.lossWindow }}])) / on (cluster, source_node, target_node, source_zone, target_zone) link:netsched_probes:increase, 1))
  - record: node:netsched_last_probe_timestamp_seconds:max
    expr: |-
      max by (cluster, node, zone) (label_replace(label_replace(max by (cluster, source_node, source_zone) (netsched_probe_last_round_timestamp_seconds{ {{- .Values.rules.selector }}}), "node", "$1", "source_node", "(.*)"), "zone", "$1", "source_zone", "(.*)"))
  - record: node:netsched_observers:count
    expr: |-
      max by (cluster, node, zone) (label_replace(label_replace(count by (cluster, target_node, target_zone) (link:netsched_probes:increase), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)"))
  - record: zone:netsched_nodes:count
    expr: |-
      count by (cluster, zone) (node:netsched_observers:count)
  - record: node:netsched_unreachable:bool
    expr: |-
      group by (cluster, node, zone) (max by (cluster, node, zone) (label_replace(label_replace(count by (cluster, target_node, target_zone) (link:netsched_down:bool), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)")) / on (cluster, node, zone) node:netsched_observers:count > 2 / 3)
  - record: node:netsched_lost:bool
    expr: |-
      node:netsched_unreachable:bool unless on (cluster, zone) (count by (cluster, zone) (node:netsched_unreachable:bool) >= on (cluster, zone) 0.9 * (zone:netsched_nodes:count > 1))
  - record: zone_pair:netsched_links:count
    expr: |-
      count by (cluster, source_zone, target_zone) (link:netsched_probes:increase
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool, "target_node", "$1", "node", "(.*)")))
  - record: zone_pair:netsched_loss_ratio:median
    expr: |-
      (max by (cluster, source_zone, target_zone) (zone_pair:netsched_loss_ratio:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) (zone_pair:netsched_links:count == 2 and on (cluster, source_zone, target_zone) link:netsched_suspect:score))
      or
      (quantile by (cluster, source_zone, target_zone) (0.5, (link:netsched_loss_ratio:rate
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "target_node", "$1", "node", "(.*)")))))
      or
      (max by (cluster, source_zone, target_zone) (zone_pair:netsched_loss_ratio:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count unless on (cluster, source_zone, target_zone) zone_pair:netsched_loss_ratio:median == 1)
  - record: zone_pair:netsched_rtt_seconds:median
    expr: |-
      (max by (cluster, source_zone, target_zone) (zone_pair:netsched_rtt_seconds:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) (zone_pair:netsched_links:count == 2 and on (cluster, source_zone, target_zone) link:netsched_suspect:score))
      or
      (quantile by (cluster, source_zone, target_zone) (0.5, (link:netsched_rtt_seconds:avg
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "target_node", "$1", "node", "(.*)")))))
      or
      (max by (cluster, source_zone, target_zone) (zone_pair:netsched_rtt_seconds:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count unless on (cluster, source_zone, target_zone) zone_pair:netsched_loss_ratio:median == 1)
  - record: node:netsched_link_probes:avg
    expr: |-
      max by (cluster, node, zone) (label_replace(label_replace(avg by (cluster, source_node, source_zone) (link:netsched_probes:increase > 0), "node", "$1", "source_node", "(.*)"), "zone", "$1", "source_zone", "(.*)"))
  - record: cluster:netsched_link_probes:median
    expr: |-
      quantile by (cluster) (0.5, node:netsched_link_probes:avg)
  - record: node:netsched_rtt_excess_seconds:median
    expr: |-
      max by (cluster, node, zone) (label_replace(label_replace(quantile by (cluster, source_node, source_zone) (0.5, ((link:netsched_rtt_seconds:avg
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "target_node", "$1", "node", "(.*)"))) - on (cluster, source_zone, target_zone) group_left () ((max by (cluster, source_zone, target_zone) (zone_pair:netsched_rtt_seconds:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) (zone_pair:netsched_links:count == 2 and on (cluster, source_zone, target_zone) link:netsched_suspect:score))
      or
      (quantile by (cluster, source_zone, target_zone) (0.5, (link:netsched_rtt_seconds:avg
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "target_node", "$1", "node", "(.*)")))))
      or
      (max by (cluster, source_zone, target_zone) (zone_pair:netsched_rtt_seconds:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count unless on (cluster, source_zone, target_zone) zone_pair:netsched_loss_ratio:median == 1)))), "node", "$1", "source_node", "(.*)"), "zone", "$1", "source_zone", "(.*)"))
  - record: node:netsched_loss_excess_ratio:median
    expr: |-
      max by (cluster, node, zone) (label_replace(label_replace(quantile by (cluster, source_node, source_zone) (0.5, ((link:netsched_loss_ratio:rate
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "target_node", "$1", "node", "(.*)"))) - on (cluster, source_zone, target_zone) group_left () ((max by (cluster, source_zone, target_zone) (zone_pair:netsched_loss_ratio:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) (zone_pair:netsched_links:count == 2 and on (cluster, source_zone, target_zone) link:netsched_suspect:score))
      or
      (quantile by (cluster, source_zone, target_zone) (0.5, (link:netsched_loss_ratio:rate
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "target_node", "$1", "node", "(.*)")))))
      or
      (max by (cluster, source_zone, target_zone) (zone_pair:netsched_loss_ratio:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count unless on (cluster, source_zone, target_zone) zone_pair:netsched_loss_ratio:median == 1)))), "node", "$1", "source_node", "(.*)"), "zone", "$1", "source_zone", "(.*)"))
  - record: link:netsched_failing_flows:ratio
    expr: |-
      (label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_tcp_blocked{ {{- .Values.rules.selector }}}), "symptom", "tcp", "", ""))
      or
      (label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_failing_flows_ratio{packets="large",{{ .Values.rules.selector }}}) or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_mtu_black_hole{ {{- .Values.rules.selector }}}), "symptom", "mtu", "", ""))
      or
      (label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_failing_flows_ratio{packets="all",{{ .Values.rules.selector }}}), "symptom", "paths", "", ""))
  - record: link:netsched_down_on_return:bool
    expr: |-
      link:netsched_down:bool * on (cluster, target_node) group_left () (max by (cluster, target_node) (label_replace(netsched_probe_unheard_callers{ {{- .Values.rules.selector }}}, "target_node", "$1", "source_node", "(.*)")) > bool 0)
  - record: link:netsched_suspect:score
    expr: |-
      (label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) ((2 * link:netsched_down:bool) > 0.5), "symptom", "down", "", ""))
      or
      (label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) ((2 * ceil(link:netsched_failing_flows:ratio{symptom="tcp"})) > 0.5), "symptom", "tcp", "", ""))
      or
      (label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) ((2 * ceil(link:netsched_failing_flows:ratio{symptom="mtu"})) > 0.5), "symptom", "mtu", "", ""))
      or
      (label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) ((2 * ceil(link:netsched_failing_flows:ratio{symptom="paths"})) > 0.5), "symptom", "paths", "", ""))
      or
      (label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) ((((link:netsched_rtt_seconds:avg > {{ .Values.rules.latencyFloorSeconds }}) - on (cluster, source_zone, target_zone) group_left () ((max by (cluster, source_zone, target_zone) (zone_pair:netsched_rtt_seconds:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) (zone_pair:netsched_links:count == 2 and on (cluster, source_zone, target_zone) link:netsched_suspect:score))
      or
      (quantile by (cluster, source_zone, target_zone) (0.5, (link:netsched_rtt_seconds:avg
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "target_node", "$1", "node", "(.*)")))))
      or
      (max by (cluster, source_zone, target_zone) (zone_pair:netsched_rtt_seconds:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count unless on (cluster, source_zone, target_zone) zone_pair:netsched_loss_ratio:median == 1)))
        / on (cluster, source_zone, target_zone) group_left () (2 * ({{ .Values.rules.latencyFloorSeconds }} + {{ .Values.rules.latencyRatio }} * zone_pair:netsched_rtt_seconds:median))) > 0.5), "symptom", "latency", "", ""))
      or
      (label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) ((((link:netsched_loss_ratio:rate > {{ .Values.rules.lossFloor }}) - on (cluster, source_zone, target_zone) group_left () ((max by (cluster, source_zone, target_zone) (zone_pair:netsched_loss_ratio:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) (zone_pair:netsched_links:count == 2 and on (cluster, source_zone, target_zone) link:netsched_suspect:score))
      or
      (quantile by (cluster, source_zone, target_zone) (0.5, (link:netsched_loss_ratio:rate
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool or node:netsched_fault:score or node:netsched_most_links_faulty:gravity == 4, "target_node", "$1", "node", "(.*)")))))
      or
      (max by (cluster, source_zone, target_zone) (zone_pair:netsched_loss_ratio:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count unless on (cluster, source_zone, target_zone) zone_pair:netsched_loss_ratio:median == 1)))
        / on (cluster, source_node, target_node, source_zone, target_zone) (2 * {{ .Values.rules.lossFloor }} + {{ .Values.rules.lossSigmas }} * sqrt((zone_pair:netsched_loss_ratio:median + 2 * {{ .Values.rules.lossFloor }}) / on (cluster, source_zone, target_zone) group_right () (link:netsched_probes:increase >= 30)))) > 0.5), "symptom", "loss", "", ""))
      or
      (label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) ((link:netsched_bandwidth_suspect:score) > 0.5), "symptom", "bandwidth", "", ""))
  - record: link:netsched_fault:score
    expr: |-
      link:netsched_suspect:score > 1 or (link:netsched_suspect:score and on (cluster, source_node, target_node, source_zone, target_zone, symptom) link:netsched_fault:score)
  - record: node:netsched_suspect:score
    expr: |-
      (label_replace(max by (cluster, node, zone) (((node:netsched_rtt_excess_seconds:median and on (cluster, node, zone) node:netsched_observers:count >= 3)
        / on (cluster, zone) group_left () ({{ .Values.rules.latencyFloorSeconds }} + {{ .Values.rules.latencyRatio }} * min by (cluster, zone) (label_replace(zone_pair:netsched_rtt_seconds:median, "zone", "$1", "source_zone", "(.*)")))) > 0.5), "symptom", "latency", "", ""))
      or
      (label_replace(max by (cluster, node, zone) ((((node:netsched_loss_excess_ratio:median and on (cluster, node, zone) node:netsched_observers:count >= 3) - on (cluster) group_left () 1 / cluster:netsched_link_probes:median)
        / on (cluster, node, zone) ({{ .Values.rules.lossFloor }} + {{ .Values.rules.lossSigmas }} * sqrt((avg by (cluster, zone) (label_replace(zone_pair:netsched_loss_ratio:median < 1, "zone", "$1", "source_zone", "(.*)")) + {{ .Values.rules.lossFloor }}) / on (cluster, zone) group_right () ((node:netsched_link_probes:avg >= 30) * on (cluster, node, zone) node:netsched_observers:count)))
        unless on (cluster, zone) label_replace(zone_pair:netsched_fault:score{symptom="paths"}, "zone", "$1", "source_zone", "(.*)")) > 0.5), "symptom", "loss", "", ""))
  - record: node:netsched_fault:score
    expr: |-
      node:netsched_suspect:score > 1 or (node:netsched_suspect:score and on (cluster, node, zone, symptom) node:netsched_fault:score)
  - record: zone_pair:netsched_suspect:score
    expr: |-
      (label_replace(max by (cluster, source_zone, target_zone) ((2 * (count by (cluster, source_zone, target_zone) (link:netsched_down:bool
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool, "target_node", "$1", "node", "(.*)"))) / on (cluster, source_zone, target_zone) zone_pair:netsched_links:count >= 0.9)) > 0.5), "symptom", "down", "", ""))
      or
      (label_replace(max by (cluster, source_zone, target_zone) ((2 * (count by (cluster, source_zone, target_zone) (link:netsched_failing_flows:ratio{symptom="tcp"} > 0
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool, "target_node", "$1", "node", "(.*)"))) / on (cluster, source_zone, target_zone) zone_pair:netsched_links:count >= 0.9)) > 0.5), "symptom", "tcp", "", ""))
      or
      (label_replace(max by (cluster, source_zone, target_zone) ((2 * (count by (cluster, source_zone, target_zone) (link:netsched_failing_flows:ratio{symptom="mtu"} > 0
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool, "target_node", "$1", "node", "(.*)"))) / on (cluster, source_zone, target_zone) zone_pair:netsched_links:count >= 0.9)) > 0.5), "symptom", "mtu", "", ""))
      or
      (label_replace(max by (cluster, source_zone, target_zone) ((2 * (count by (cluster, source_zone, target_zone) (link:netsched_failing_flows:ratio{symptom="paths"} > 0
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool, "target_node", "$1", "node", "(.*)"))) / on (cluster, source_zone, target_zone) zone_pair:netsched_links:count >= 0.9)) > 0.5), "symptom", "paths", "", ""))
      or
      (label_replace(max by (cluster, source_zone, target_zone) (((zone_pair:netsched_rtt_seconds:median - on (cluster, source_zone, target_zone) max by (cluster, source_zone, target_zone) (zone_pair:netsched_rtt_seconds:normal{generation="{{ .Values.rules.generation }}"}))
        / on (cluster, source_zone, target_zone) ({{ .Values.rules.latencyFloorSeconds }} + {{ .Values.rules.latencyRatio }} * max by (cluster, source_zone, target_zone) (zone_pair:netsched_rtt_seconds:normal{generation="{{ .Values.rules.generation }}"}))) > 0.5), "symptom", "latency", "", ""))
      or
      (label_replace(max by (cluster, source_zone, target_zone) (((((zone_pair:netsched_loss_ratio:median < 1) - on (cluster) group_left () 1 / cluster:netsched_link_probes:median) - on (cluster, source_zone, target_zone) max by (cluster, source_zone, target_zone) (zone_pair:netsched_loss_ratio:normal{generation="{{ .Values.rules.generation }}"}))
        / on (cluster, source_zone, target_zone) ({{ .Values.rules.lossFloor }} + {{ .Values.rules.lossSigmas }} * sqrt((max by (cluster, source_zone, target_zone) (zone_pair:netsched_loss_ratio:normal{generation="{{ .Values.rules.generation }}"}) + {{ .Values.rules.lossFloor }}) / on (cluster, source_zone, target_zone) (zone_pair:netsched_links:count * on (cluster) group_left () cluster:netsched_link_probes:median)))) > 0.5), "symptom", "loss", "", ""))
      or
      (label_replace(max by (cluster, source_zone, target_zone) ((zone_pair:netsched_bandwidth_suspect:score) > 0.5), "symptom", "bandwidth", "", ""))
  - record: zone_pair:netsched_fault:score
    expr: |-
      zone_pair:netsched_suspect:score > 1 or (zone_pair:netsched_suspect:score and on (cluster, source_zone, target_zone, symptom) zone_pair:netsched_fault:score)
  - record: zone_pair:netsched_rtt_seconds:healthy
    expr: |-
      label_replace(zone_pair:netsched_rtt_seconds:median unless on (cluster, source_zone, target_zone) zone_pair:netsched_fault:score, "generation", "{{ .Values.rules.generation }}", "", "")
  - record: zone_pair:netsched_rtt_seconds:normal
    expr: |-
      max by (cluster, source_zone, target_zone, generation) ((quantile_over_time(0.5, zone_pair:netsched_rtt_seconds:healthy{generation="{{ .Values.rules.generation }}"}[{{ .Values.rules.history }}])
        and zone_pair:netsched_rtt_seconds:healthy{generation="{{ .Values.rules.generation }}"} offset {{ .Values.rules.warmUp }} unless on (cluster, source_zone, target_zone) zone_pair:netsched_fault:score)
      or
      (last_over_time(zone_pair:netsched_rtt_seconds:normal{generation="{{ .Values.rules.generation }}"}[{{ .Values.rules.history }}]))) and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count
  - record: zone_pair:netsched_loss_ratio:healthy
    expr: |-
      label_replace(zone_pair:netsched_loss_ratio:median and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count offset {{ .Values.rules.lossWindow }} unless on (cluster, source_zone, target_zone) zone_pair:netsched_fault:score, "generation", "{{ .Values.rules.generation }}", "", "")
  - record: zone_pair:netsched_loss_ratio:normal
    expr: |-
      max by (cluster, source_zone, target_zone, generation) ((quantile_over_time(0.5, zone_pair:netsched_loss_ratio:healthy{generation="{{ .Values.rules.generation }}"}[{{ .Values.rules.history }}])
        and zone_pair:netsched_loss_ratio:healthy{generation="{{ .Values.rules.generation }}"} offset {{ .Values.rules.warmUp }} unless on (cluster, source_zone, target_zone) zone_pair:netsched_fault:score)
      or
      (last_over_time(zone_pair:netsched_loss_ratio:normal{generation="{{ .Values.rules.generation }}"}[{{ .Values.rules.history }}]))) and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count
  - record: zone_pair:netsched_bandwidth_bytes_per_second:healthy
    expr: |-
      label_replace(zone_pair:netsched_bandwidth_bytes_per_second:median unless on (cluster, source_zone, target_zone) zone_pair:netsched_fault:score, "generation", "{{ .Values.rules.generation }}", "", "")
  - record: zone_pair:netsched_bandwidth_bytes_per_second:normal
    expr: |-
      max by (cluster, source_zone, target_zone, generation) ((quantile_over_time(0.5, zone_pair:netsched_bandwidth_bytes_per_second:healthy{generation="{{ .Values.rules.generation }}"}[{{ .Values.rules.history }}])
        and zone_pair:netsched_bandwidth_bytes_per_second:healthy{generation="{{ .Values.rules.generation }}"} offset {{ .Values.rules.warmUp }} unless on (cluster, source_zone, target_zone) zone_pair:netsched_fault:score)
      or
      (last_over_time(zone_pair:netsched_bandwidth_bytes_per_second:normal{generation="{{ .Values.rules.generation }}"}[{{ .Values.rules.history }}]))) and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count
  - record: zone_pair:netsched_failing_flows:ratio
    expr: |-
      avg by (cluster, source_zone, target_zone, symptom) (link:netsched_failing_flows:ratio) and on (cluster, source_zone, target_zone, symptom) zone_pair:netsched_fault:score
  - record: node:netsched_failing_flows:ratio
    expr: |-
      avg by (cluster, node, zone, symptom) ((max by (cluster, node, zone, symptom, peer) (label_replace(label_replace(label_replace((link:netsched_failing_flows:ratio unless on (cluster, source_zone, target_zone, symptom) zone_pair:netsched_fault:score), "zone", "$1", "source_zone", "(.*)"), "node", "$1", "source_node", "(.*)"), "peer", "$1", "target_node", "(.*)")))
      or
      (max by (cluster, node, zone, symptom, peer) (label_replace(label_replace(label_replace((link:netsched_failing_flows:ratio unless on (cluster, source_zone, target_zone, symptom) zone_pair:netsched_fault:score), "zone", "$1", "target_zone", "(.*)"), "node", "$1", "target_node", "(.*)"), "peer", "$1", "source_node", "(.*)"))))
        and ((count by (cluster, node, zone, symptom) ((max by (cluster, node, zone, symptom, peer) (label_replace(label_replace(label_replace((link:netsched_failing_flows:ratio unless on (cluster, source_zone, target_zone, symptom) zone_pair:netsched_fault:score), "zone", "$1", "source_zone", "(.*)"), "node", "$1", "source_node", "(.*)"), "peer", "$1", "target_node", "(.*)")))
      or
      (max by (cluster, node, zone, symptom, peer) (label_replace(label_replace(label_replace((link:netsched_failing_flows:ratio unless on (cluster, source_zone, target_zone, symptom) zone_pair:netsched_fault:score), "zone", "$1", "target_zone", "(.*)"), "node", "$1", "target_node", "(.*)"), "peer", "$1", "source_node", "(.*)")))) >= 2) > on (cluster, node, zone) group_left () node:netsched_observers:count / 2)
  - record: zone:netsched_faulty_pairs:count
    expr: |-
      count by (cluster, zone, symptom) ((max by (cluster, zone, symptom, peer) (label_replace(label_replace(zone_pair:netsched_fault:score, "zone", "$1", "source_zone", "(.*)"), "peer", "$1", "target_zone", "(.*)")))
      or
      (max by (cluster, zone, symptom, peer) (label_replace(label_replace(zone_pair:netsched_fault:score, "zone", "$1", "target_zone", "(.*)"), "peer", "$1", "source_zone", "(.*)"))))
  - record: zone:netsched_fault:bool
    expr: |-
      group by (cluster, zone, symptom) ((zone:netsched_faulty_pairs:count >= 2)
        == on (cluster, symptom) group_left () max by (cluster, symptom) (zone:netsched_faulty_pairs:count)
        > on (cluster) group_left () (count by (cluster) (zone:netsched_nodes:count) - 1) / 2)
  - record: cluster:netsched_fault:bool
    expr: |-
      group by (cluster, symptom) ((count by (cluster, symptom) (zone:netsched_fault:bool) >= 2) > on (cluster) group_left () count by (cluster) (zone:netsched_nodes:count) / 2)
  - record: cluster:netsched_culprit:gravity
    expr: |-
      (6 * group by (cluster) ((count by (cluster) (link:netsched_down:bool or on (cluster, source_node, target_node, source_zone, target_zone) group by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_unanswered{ {{- .Values.rules.selector }}})) >= 2) unless (count by (cluster) (link:netsched_down:bool or on (cluster, source_node, target_node, source_zone, target_zone) group by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_unanswered{ {{- .Values.rules.selector }}})) >= 2) <= 4 * sum by (cluster) (node:netsched_observers:count - on (cluster, node, zone) max by (cluster, node, zone) (label_replace(label_replace(count by (cluster, target_node, target_zone) (link:netsched_down:bool), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)")) or on (cluster, node, zone) node:netsched_observers:count)))
      or
      (((6 * group by (cluster) (cluster:netsched_fault:bool{symptom="down"}))
      or
      (5 * group by (cluster) (cluster:netsched_fault:bool{symptom="tcp"}))
      or
      (4 * group by (cluster) (cluster:netsched_fault:bool{symptom=~"latency|loss|paths"}))
      or
      (2 * group by (cluster) (cluster:netsched_fault:bool{symptom="mtu"}))
      or
      (1 * group by (cluster) (cluster:netsched_fault:bool{symptom="bandwidth"}))))
  - record: zone:netsched_blamed:gravity
    expr: |-
      ((6 * group by (cluster, zone) (zone:netsched_fault:bool{symptom="down"}))
      or
      (5 * group by (cluster, zone) (zone:netsched_fault:bool{symptom="tcp"}))
      or
      (4 * group by (cluster, zone) (zone:netsched_fault:bool{symptom=~"latency|loss|paths"}))
      or
      (2 * group by (cluster, zone) (zone:netsched_fault:bool{symptom="mtu"}))
      or
      (1 * group by (cluster, zone) (zone:netsched_fault:bool{symptom="bandwidth"})))
  - record: zone:netsched_culprit:gravity
    expr: |-
      (zone:netsched_blamed:gravity
        unless on (cluster, zone) (zone:netsched_blamed:gravity <= on (cluster) group_left () cluster:netsched_culprit:gravity)) and on (cluster, zone) zone:netsched_nodes:count > 1
  - record: zone_pair:netsched_blamed:gravity
    expr: |-
      ((6 * group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score{symptom="down"}))
      or
      (5 * group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score{symptom="tcp"}))
      or
      (4 * group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score{symptom=~"latency|loss|paths"}))
      or
      (2 * group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score{symptom="mtu"}))
      or
      (1 * group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score{symptom="bandwidth"}))) unless on (cluster, source_zone, target_zone) (zone_pair:netsched_links:count == 1 or (zone_pair:netsched_links:count and on (cluster, source_zone, target_zone) label_replace(label_replace(zone:netsched_nodes:count == 2, "source_zone", "$1", "zone", "(.*)"), "target_zone", "$1", "zone", "(.*)")))
  - record: zone_pair:netsched_unexplained:gravity
    expr: |-
      (zone_pair:netsched_blamed:gravity
        unless on (cluster, source_zone, target_zone) (zone_pair:netsched_blamed:gravity <= on (cluster) group_left () cluster:netsched_culprit:gravity)
        unless on (cluster, source_zone, target_zone) (zone_pair:netsched_blamed:gravity <= on (cluster, source_zone) group_left () max by (cluster, source_zone) (label_replace(zone:netsched_blamed:gravity, "source_zone", "$1", "zone", "(.*)")))
        unless on (cluster, source_zone, target_zone) (zone_pair:netsched_blamed:gravity <= on (cluster, target_zone) group_left () max by (cluster, target_zone) (label_replace(zone:netsched_blamed:gravity, "target_zone", "$1", "zone", "(.*)"))))
  - record: zone_pair:netsched_culprit:gravity
    expr: |-
      max by (cluster, source_zone, target_zone) ((zone_pair:netsched_unexplained:gravity unless on (cluster, source_zone, target_zone) (0 * zone_pair:netsched_unexplained:gravity + on (cluster, source_zone) group_left () max by (cluster, source_zone) (netsched_probe_name_hash{of="zone",{{ .Values.rules.selector }}})
        > on (cluster, target_zone) group_left () label_replace(max by (cluster, source_zone) (netsched_probe_name_hash{of="zone",{{ .Values.rules.selector }}}), "target_zone", "$1", "source_zone", "(.*)")))
      or
      (label_replace(label_replace(label_replace(zone_pair:netsched_unexplained:gravity and on (cluster, source_zone, target_zone) (0 * zone_pair:netsched_unexplained:gravity + on (cluster, source_zone) group_left () max by (cluster, source_zone) (netsched_probe_name_hash{of="zone",{{ .Values.rules.selector }}})
        > on (cluster, target_zone) group_left () label_replace(max by (cluster, source_zone) (netsched_probe_name_hash{of="zone",{{ .Values.rules.selector }}}), "target_zone", "$1", "source_zone", "(.*)")), "was_zone", "$1", "source_zone", "(.*)"), "source_zone", "$1", "target_zone", "(.*)"), "target_zone", "$1", "was_zone", "(.*)")))
  - record: node:netsched_blamed:gravity
    expr: |-
      (6 * group by (cluster, node, zone) (node:netsched_lost:bool and on (cluster, node, zone) (max by (cluster, node, zone) (label_replace(label_replace(sum by (cluster, target_node, target_zone) (2 * (link:netsched_down:bool and on (cluster, source_zone, target_zone) zone_pair:netsched_blamed:gravity == 6) or 3 * link:netsched_down:bool), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)")) > on (cluster, node, zone) 2 * node:netsched_observers:count)))
      or
      (5 * group by (cluster, node, zone) (node:netsched_failing_flows:ratio{symptom="tcp"}))
      or
      (((6 * group by (cluster, node, zone) (node:netsched_fault:score{symptom="down"}))
      or
      (5 * group by (cluster, node, zone) (node:netsched_fault:score{symptom="tcp"}))
      or
      (4 * group by (cluster, node, zone) (node:netsched_fault:score{symptom=~"latency|loss|paths"}))
      or
      (2 * group by (cluster, node, zone) (node:netsched_fault:score{symptom="mtu"}))
      or
      (1 * group by (cluster, node, zone) (node:netsched_fault:score{symptom="bandwidth"}))))
      or
      (group by (cluster, node, zone) (node:netsched_observers:count and on (cluster, zone) zone:netsched_nodes:count == 1) * on (cluster, zone) group_left () zone:netsched_blamed:gravity)
  - record: node:netsched_name_hash:last
    expr: |-
      max by (cluster, source_node) (max by (cluster, source_node) (netsched_probe_name_hash{of="node",{{ .Values.rules.selector }}}) or node:netsched_name_hash:last and on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_observers:count, "source_node", "$1", "node", "(.*)")))
  - record: link:netsched_blamed:gravity
    expr: |-
      (((6 * group by (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_fault:score{symptom="down"}))
      or
      (5 * group by (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_fault:score{symptom="tcp"}))
      or
      (4 * group by (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_fault:score{symptom=~"latency|loss|paths"}))
      or
      (2 * group by (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_fault:score{symptom="mtu"}))
      or
      (1 * group by (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_fault:score{symptom="bandwidth"}))))
      or
      (((((6 * group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score{symptom="down"}))
      or
      (5 * group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score{symptom="tcp"}))
      or
      (4 * group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score{symptom=~"latency|loss|paths"}))
      or
      (2 * group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score{symptom="mtu"}))
      or
      (1 * group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score{symptom="bandwidth"}))) and on (cluster, source_zone, target_zone) (zone_pair:netsched_links:count == 1 or (zone_pair:netsched_links:count and on (cluster, source_zone, target_zone) label_replace(label_replace(zone:netsched_nodes:count == 2, "source_zone", "$1", "zone", "(.*)"), "target_zone", "$1", "zone", "(.*)")))) + on (cluster, source_zone, target_zone) group_right () 0 * link:netsched_probes:increase
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_lost:bool, "target_node", "$1", "node", "(.*)"))))
  - record: link:netsched_unexplained:gravity
    expr: |-
      (link:netsched_blamed:gravity
        unless on (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_blamed:gravity <= on (cluster) group_left () cluster:netsched_culprit:gravity)
        unless on (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_blamed:gravity <= on (cluster, source_zone) group_left () max by (cluster, source_zone) (label_replace(zone:netsched_blamed:gravity, "source_zone", "$1", "zone", "(.*)")))
        unless on (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_blamed:gravity <= on (cluster, target_zone) group_left () max by (cluster, target_zone) (label_replace(zone:netsched_blamed:gravity, "target_zone", "$1", "zone", "(.*)")))
        unless on (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_blamed:gravity <= on (cluster, source_zone, target_zone) group_left () zone_pair:netsched_blamed:gravity)
        unless on (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_blamed:gravity <= on (cluster, source_node) group_left () max by (cluster, source_node) (label_replace(node:netsched_blamed:gravity, "source_node", "$1", "node", "(.*)")))
        unless on (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_blamed:gravity <= on (cluster, target_node) group_left () max by (cluster, target_node) (label_replace(node:netsched_blamed:gravity, "target_node", "$1", "node", "(.*)"))))
  - record: node:netsched_most_links_faulty:gravity
    expr: |-
      clamp_max(max by (cluster, node, zone) ((max by (cluster, node, zone, peer) (label_replace(label_replace(label_replace(link:netsched_unexplained:gravity, "zone", "$1", "source_zone", "(.*)"), "node", "$1", "source_node", "(.*)"), "peer", "$1", "target_node", "(.*)")))
      or
      (max by (cluster, node, zone, peer) (label_replace(label_replace(label_replace(link:netsched_unexplained:gravity, "zone", "$1", "target_zone", "(.*)"), "node", "$1", "target_node", "(.*)"), "peer", "$1", "source_node", "(.*)")))), 4)
        and on (cluster, node, zone) (count by (cluster, node, zone) ((max by (cluster, node, zone, peer) (label_replace(label_replace(label_replace(link:netsched_unexplained:gravity, "zone", "$1", "source_zone", "(.*)"), "node", "$1", "source_node", "(.*)"), "peer", "$1", "target_node", "(.*)")))
      or
      (max by (cluster, node, zone, peer) (label_replace(label_replace(label_replace(link:netsched_unexplained:gravity, "zone", "$1", "target_zone", "(.*)"), "node", "$1", "target_node", "(.*)"), "peer", "$1", "source_node", "(.*)")))) >= 3 > on (cluster, node, zone) node:netsched_observers:count / 2)
  - record: link:netsched_left_over:gravity
    expr: |-
      (link:netsched_unexplained:gravity
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_most_links_faulty:gravity, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_most_links_faulty:gravity, "target_node", "$1", "node", "(.*)")))
  - record: node:netsched_some_links_faulty:gravity
    expr: |-
      clamp_max(max by (cluster, node, zone) ((max by (cluster, node, zone, peer) (label_replace(label_replace(label_replace(link:netsched_left_over:gravity, "zone", "$1", "source_zone", "(.*)"), "node", "$1", "source_node", "(.*)"), "peer", "$1", "target_node", "(.*)")))
      or
      (max by (cluster, node, zone, peer) (label_replace(label_replace(label_replace(link:netsched_left_over:gravity, "zone", "$1", "target_zone", "(.*)"), "node", "$1", "target_node", "(.*)"), "peer", "$1", "source_node", "(.*)")))), 3)
        and on (cluster, node, zone) (count by (cluster, node, zone) ((max by (cluster, node, zone, peer) (label_replace(label_replace(label_replace(link:netsched_left_over:gravity, "zone", "$1", "source_zone", "(.*)"), "node", "$1", "source_node", "(.*)"), "peer", "$1", "target_node", "(.*)")))
      or
      (max by (cluster, node, zone, peer) (label_replace(label_replace(label_replace(link:netsched_left_over:gravity, "zone", "$1", "target_zone", "(.*)"), "node", "$1", "target_node", "(.*)"), "peer", "$1", "source_node", "(.*)")))) >= 3)
  - record: link:netsched_alone:gravity
    expr: |-
      (link:netsched_left_over:gravity
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_some_links_faulty:gravity, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_some_links_faulty:gravity, "target_node", "$1", "node", "(.*)")))
  - record: link:netsched_culprit:gravity
    expr: |-
      max by (cluster, source_node, target_node, source_zone, target_zone) ((link:netsched_alone:gravity unless on (cluster, source_node, target_node, source_zone, target_zone) (0 * link:netsched_alone:gravity + on (cluster, source_node) group_left () max by (cluster, source_node) (node:netsched_name_hash:last)
        > on (cluster, target_node) group_left () label_replace(max by (cluster, source_node) (node:netsched_name_hash:last), "target_node", "$1", "source_node", "(.*)")))
      or
      (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(link:netsched_alone:gravity and on (cluster, source_node, target_node, source_zone, target_zone) (0 * link:netsched_alone:gravity + on (cluster, source_node) group_left () max by (cluster, source_node) (node:netsched_name_hash:last)
        > on (cluster, target_node) group_left () label_replace(max by (cluster, source_node) (node:netsched_name_hash:last), "target_node", "$1", "source_node", "(.*)")), "was_node", "$1", "source_node", "(.*)"), "source_node", "$1", "target_node", "(.*)"), "target_node", "$1", "was_node", "(.*)"), "was_zone", "$1", "source_zone", "(.*)"), "source_zone", "$1", "target_zone", "(.*)"), "target_zone", "$1", "was_zone", "(.*)")))
  - record: node:netsched_culprit:gravity
    expr: |-
      ((node:netsched_blamed:gravity
        unless on (cluster, node, zone) (node:netsched_blamed:gravity <= on (cluster) group_left () cluster:netsched_culprit:gravity)))
      or
      (node:netsched_most_links_faulty:gravity)
      or
      (node:netsched_some_links_faulty:gravity)
  - record: node:netsched_degraded:bool
    expr: |-
      group by (cluster, node, zone) ((node:netsched_blamed:gravity < 6)
      or
      (node:netsched_most_links_faulty:gravity))
  - record: zone_pair:netsched_degraded:bool
    expr: |-
      group by (cluster, source_zone, target_zone) (zone_pair:netsched_fault:score)
  - record: link:netsched_degraded:bool
    expr: |-
      group by (cluster, source_node, target_node, source_zone, target_zone) (link:netsched_blamed:gravity)
  - alert: NetschedLinkDegraded
    expr: |-
      (link:netsched_culprit:gravity == 4)
      or
      (link:netsched_culprit:gravity == 1)
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        The link between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }} is degraded.
      description: |-
        Between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }}: RTT {{ "{{" }} with printf `max(link:netsched_rtt_seconds:avg{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q} or link:netsched_rtt_seconds:avg{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q})` (or $labels.cluster "") (or $labels.source_node "") (or $labels.target_node "") | query }}{{ "{{" }} . | first | value | humanizeDuration }}{{ "{{" }} else }}unknown{{ "{{" }} end }}, loss {{ "{{" }} with printf `max(link:netsched_loss_ratio:rate{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q} or link:netsched_loss_ratio:rate{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q})` (or $labels.cluster "") (or $labels.source_node "") (or $labels.target_node "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }}, bandwidth {{ "{{" }} with printf `min(link:netsched_bandwidth_bytes_per_second:last{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q} or link:netsched_bandwidth_bytes_per_second:last{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q}) / 125000` (or $labels.cluster "") (or $labels.source_node "") (or $labels.target_node "") | query }}{{ "{{" }} . | first | value | printf "%.0f Mbit/s" }}{{ "{{" }} else }}unknown{{ "{{" }} end }}. Usual {{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }}: RTT {{ "{{" }} with printf `max(zone_pair:netsched_rtt_seconds:median{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or zone_pair:netsched_rtt_seconds:median{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | humanizeDuration }}{{ "{{" }} else }}unknown{{ "{{" }} end }}, loss {{ "{{" }} with printf `max(zone_pair:netsched_loss_ratio:median{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or zone_pair:netsched_loss_ratio:median{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }}, bandwidth {{ "{{" }} with printf `min(zone_pair:netsched_bandwidth_bytes_per_second:median{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or zone_pair:netsched_bandwidth_bytes_per_second:median{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q}) / 125000` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | printf "%.0f Mbit/s" }}{{ "{{" }} else }}unknown{{ "{{" }} end }}.{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q,source_node=%[2]q,target_node=%[3]q} or link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q,source_node=%[3]q,target_node=%[2]q})` (or $labels.cluster "") (or $labels.source_node "") (or $labels.target_node "") | query }} {{ "{{" }} . | first | value | humanizePercentage }} of the flows lose every packet, as on a broken equal-cost path.{{ "{{" }} end }}{{ "{{" }} with printf `avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.source_node "") (or $labels.target_node "") | query }} Of the packets lost, {{ "{{" }} . | first | value | humanizePercentage }} were going from {{ "{{" }} $labels.source_node }} to {{ "{{" }} $labels.target_node }} and {{ "{{" }} with printf `1 - avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.source_node "") (or $labels.target_node "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} the other way.{{ "{{" }} end }}{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedlinkdegraded
  - alert: NetschedLinkDown
    expr: |-
      link:netsched_culprit:gravity >= 5
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        The link between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }} is down.
      description: |-
        {{ "{{" }} if lt $value 6.0 }}UDP passes between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }} and TCP does not{{ "{{" }} else }}Probes between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }} get no answer (loss {{ "{{" }} with printf `max(link:netsched_loss_ratio:rate{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q} or link:netsched_loss_ratio:rate{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q})` (or $labels.cluster "") (or $labels.source_node "") (or $labels.target_node "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }}){{ "{{" }} end }}, though both nodes answer others.{{ "{{" }} with printf `avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.source_node "") (or $labels.target_node "") | query }} Of the packets lost, {{ "{{" }} . | first | value | humanizePercentage }} were going from {{ "{{" }} $labels.source_node }} to {{ "{{" }} $labels.target_node }} and {{ "{{" }} with printf `1 - avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node=%[3]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[3]q,target_node=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.source_node "") (or $labels.target_node "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} the other way.{{ "{{" }} end }}{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedlinkdown
  - alert: NetschedNodeUnreachable
    expr: |-
      node:netsched_culprit:gravity == 6
    for: {{ .Values.rules.downFor }}
    labels:
      severity: critical
    annotations:
      summary: |-
        Node {{ "{{" }} $labels.node }} is unreachable.
      description: |-
        {{ "{{" }} with printf `count(link:netsched_down:bool{cluster=%[1]q,target_node=%[2]q})` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | printf "%.0f" }}{{ "{{" }} else }}unknown{{ "{{" }} end }} of the {{ "{{" }} with printf `node:netsched_observers:count{cluster=%[1]q,node=%[2]q}` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | printf "%.0f" }}{{ "{{" }} else }}unknown{{ "{{" }} end }} nodes that probe {{ "{{" }} $labels.node }}{{ "{{" }} with $labels.zone }} (zone {{ "{{" }} . }}){{ "{{" }} end }} get no answer.{{ "{{" }} with printf `count(group by (source_node) (netsched_link_wrong_node{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q}))` (or $labels.cluster "") (or $labels.node "") | query }} Another node's exporter answers {{ "{{" }} . | first | value | printf "%.0f" }} of them at its address.{{ "{{" }} end }}{{ "{{" }} with printf `avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.node "") | query }} Of the packets lost, {{ "{{" }} . | first | value | humanizePercentage }} were going to {{ "{{" }} $labels.node }} and {{ "{{" }} with printf `1 - avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} the other way.{{ "{{" }} end }}{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschednodeunreachable
  - alert: NetschedNodeDegraded
    expr: |-
      node:netsched_culprit:gravity == 4
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: critical
    annotations:
      summary: |-
        Node {{ "{{" }} $labels.node }} is slow or lossy.
      description: |-
        Links to {{ "{{" }} $labels.node }}{{ "{{" }} with $labels.zone }} (zone {{ "{{" }} . }}){{ "{{" }} end }} have a median RTT of {{ "{{" }} with printf `quantile(0.5, link:netsched_rtt_seconds:avg{cluster=%[1]q,target_node=%[2]q})` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | humanizeDuration }}{{ "{{" }} else }}unknown{{ "{{" }} end }} and loss of {{ "{{" }} with printf `quantile(0.5, link:netsched_loss_ratio:rate{cluster=%[1]q,target_node=%[2]q})` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }}. That is {{ "{{" }} with printf `round(clamp_min(quantile(0.5, link:netsched_rtt_seconds:avg{cluster=%[1]q,target_node=%[2]q} - on (source_zone, target_zone) group_left () zone_pair:netsched_rtt_seconds:median{cluster=%[1]q}), 0), 0.0001)` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | humanizeDuration }}{{ "{{" }} else }}unknown{{ "{{" }} end }} and {{ "{{" }} with printf `round(clamp_min(quantile(0.5, link:netsched_loss_ratio:rate{cluster=%[1]q,target_node=%[2]q} - on (source_zone, target_zone) group_left () zone_pair:netsched_loss_ratio:median{cluster=%[1]q}), 0), 0.0001)` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} above the usual.{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q} or link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q})` (or $labels.cluster "") (or $labels.node "") | query }} {{ "{{" }} . | first | value | humanizePercentage }} of the flows lose every packet, as on a broken equal-cost path.{{ "{{" }} end }}{{ "{{" }} with printf `(avg(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q}), "way", "back", "", "")) and count(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q}), "way", "back", "", "")) > 2)` (or $labels.cluster "") (or $labels.node "") | query }} Of the packets lost, {{ "{{" }} . | first | value | humanizePercentage }} were going to {{ "{{" }} $labels.node }} and {{ "{{" }} with printf `1 - (avg(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q}), "way", "back", "", "")) and count(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q}), "way", "back", "", "")) > 2)` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} the other way.{{ "{{" }} end }}{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschednodedegraded
  - alert: NetschedNodeLinksDegraded
    expr: |-
      node:netsched_culprit:gravity == 3
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        Several links of node {{ "{{" }} $labels.node }} are degraded or down.
      description: |-
        {{ "{{" }} with printf `count(link:netsched_left_over:gravity{cluster=%[1]q,target_node=%[2]q} or link:netsched_left_over:gravity{cluster=%[1]q,source_node=%[2]q})` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | printf "%.0f" }}{{ "{{" }} else }}unknown{{ "{{" }} end }} links to or from {{ "{{" }} $labels.node }}{{ "{{" }} with $labels.zone }} (zone {{ "{{" }} . }}){{ "{{" }} end }} are degraded or down, while most of its links are well.{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q} or link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q})` (or $labels.cluster "") (or $labels.node "") | query }} {{ "{{" }} . | first | value | humanizePercentage }} of the flows lose every packet, as on a broken equal-cost path.{{ "{{" }} end }}{{ "{{" }} with printf `avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.node "") | query }} Of the packets lost, {{ "{{" }} . | first | value | humanizePercentage }} were going to {{ "{{" }} $labels.node }} and {{ "{{" }} with printf `1 - avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} the other way.{{ "{{" }} end }}{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschednodelinksdegraded
  - alert: NetschedZonePairDegraded
    expr: |-
      zone_pair:netsched_culprit:gravity == 4
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: critical
    annotations:
      summary: |-
        The network {{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }} is slow or lossy.
      description: |-
        Now {{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }}: RTT {{ "{{" }} with printf `max(zone_pair:netsched_rtt_seconds:median{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or zone_pair:netsched_rtt_seconds:median{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | humanizeDuration }}{{ "{{" }} else }}unknown{{ "{{" }} end }}, loss {{ "{{" }} with printf `max(zone_pair:netsched_loss_ratio:median{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or zone_pair:netsched_loss_ratio:median{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }}, bandwidth {{ "{{" }} with printf `min(zone_pair:netsched_bandwidth_bytes_per_second:median{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or zone_pair:netsched_bandwidth_bytes_per_second:median{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q}) / 125000` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | printf "%.0f Mbit/s" }}{{ "{{" }} else }}unknown{{ "{{" }} end }}. Normally: RTT {{ "{{" }} with printf `max(zone_pair:netsched_rtt_seconds:normal{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or zone_pair:netsched_rtt_seconds:normal{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | humanizeDuration }}{{ "{{" }} else }}unknown{{ "{{" }} end }}, loss {{ "{{" }} with printf `max(zone_pair:netsched_loss_ratio:normal{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or zone_pair:netsched_loss_ratio:normal{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }}, bandwidth {{ "{{" }} with printf `min(zone_pair:netsched_bandwidth_bytes_per_second:normal{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or zone_pair:netsched_bandwidth_bytes_per_second:normal{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q}) / 125000` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | printf "%.0f Mbit/s" }}{{ "{{" }} else }}unknown{{ "{{" }} end }}.{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }} {{ "{{" }} . | first | value | humanizePercentage }} of the flows lose every packet, as on a broken equal-cost path.{{ "{{" }} end }}{{ "{{" }} if ne (or $labels.source_zone "") (or $labels.target_zone "") }}{{ "{{" }} with printf `(avg(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q}), "way", "back", "", "")) and count(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q}), "way", "back", "", "")) > 2)` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }} Of the packets lost, {{ "{{" }} . | first | value | humanizePercentage }} were going from {{ "{{" }} $labels.source_zone }} to {{ "{{" }} $labels.target_zone }} and {{ "{{" }} with printf `1 - (avg(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q}), "way", "back", "", "")) and count(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q}), "way", "back", "", "")) > 2)` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} the other way.{{ "{{" }} end }}{{ "{{" }} end }}{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedzonepairdegraded
  - alert: NetschedZonePartition
    expr: |-
      zone_pair:netsched_culprit:gravity == 6
    for: {{ .Values.rules.downFor }}
    labels:
      severity: critical
    annotations:
      summary: |-
        The network is cut {{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }}.
      description: |-
        {{ "{{" }} with printf `count(link:netsched_down:bool{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or link:netsched_down:bool{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | printf "%.0f" }}{{ "{{" }} else }}unknown{{ "{{" }} end }} links {{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }} get no answer.{{ "{{" }} if ne (or $labels.source_zone "") (or $labels.target_zone "") }}{{ "{{" }} with printf `avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }} Of the packets lost, {{ "{{" }} . | first | value | humanizePercentage }} were going from {{ "{{" }} $labels.source_zone }} to {{ "{{" }} $labels.target_zone }} and {{ "{{" }} with printf `1 - avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} the other way.{{ "{{" }} end }}{{ "{{" }} end }}{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedzonepartition
  - alert: NetschedZoneDegraded
    expr: |-
      zone:netsched_culprit:gravity == 4
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: critical
    annotations:
      summary: |-
        The network to and from zone {{ "{{" }} $labels.zone }} is slow or lossy.
      description: |-
        The typical zone reaches the {{ "{{" }} with printf `zone:netsched_nodes:count{cluster=%[1]q,zone=%[2]q}` (or $labels.cluster "") (or $labels.zone "") | query }}{{ "{{" }} . | first | value | printf "%.0f" }}{{ "{{" }} else }}unknown{{ "{{" }} end }} nodes of zone {{ "{{" }} $labels.zone }} with RTT {{ "{{" }} with printf `quantile(0.5, zone_pair:netsched_rtt_seconds:median{cluster=%[1]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.zone "") | query }}{{ "{{" }} . | first | value | humanizeDuration }}{{ "{{" }} else }}unknown{{ "{{" }} end }} (normally {{ "{{" }} with printf `quantile(0.5, zone_pair:netsched_rtt_seconds:normal{cluster=%[1]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.zone "") | query }}{{ "{{" }} . | first | value | humanizeDuration }}{{ "{{" }} else }}unknown{{ "{{" }} end }}) and loss {{ "{{" }} with printf `quantile(0.5, zone_pair:netsched_loss_ratio:median{cluster=%[1]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.zone "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} (normally {{ "{{" }} with printf `quantile(0.5, zone_pair:netsched_loss_ratio:normal{cluster=%[1]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.zone "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }}).{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q,source_zone!=%[2]q,target_zone=%[2]q} or link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q,source_zone=%[2]q,target_zone!=%[2]q})` (or $labels.cluster "") (or $labels.zone "") | query }} {{ "{{" }} . | first | value | humanizePercentage }} of the flows lose every packet, as on a broken equal-cost path.{{ "{{" }} end }}{{ "{{" }} with printf `(avg(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone!=%[2]q,target_zone=%[2]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone!=%[2]q}), "way", "back", "", "")) and count(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone!=%[2]q,target_zone=%[2]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone!=%[2]q}), "way", "back", "", "")) > 2)` (or $labels.cluster "") (or $labels.zone "") | query }} Of the packets lost, {{ "{{" }} . | first | value | humanizePercentage }} were going to {{ "{{" }} $labels.zone }} and {{ "{{" }} with printf `1 - (avg(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone!=%[2]q,target_zone=%[2]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone!=%[2]q}), "way", "back", "", "")) and count(1 - max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone!=%[2]q,target_zone=%[2]q}) or label_replace(max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone!=%[2]q}), "way", "back", "", "")) > 2)` (or $labels.cluster "") (or $labels.zone "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} the other way.{{ "{{" }} end }}{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedzonedegraded
  - alert: NetschedZoneIsolated
    expr: |-
      zone:netsched_culprit:gravity == 6
    for: {{ .Values.rules.downFor }}
    labels:
      severity: critical
    annotations:
      summary: |-
        Zone {{ "{{" }} $labels.zone }} is cut off.
      description: |-
        {{ "{{" }} with printf `count(link:netsched_down:bool{cluster=%[1]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.zone "") | query }}{{ "{{" }} . | first | value | printf "%.0f" }}{{ "{{" }} else }}unknown{{ "{{" }} end }} links to the {{ "{{" }} with printf `zone:netsched_nodes:count{cluster=%[1]q,zone=%[2]q}` (or $labels.cluster "") (or $labels.zone "") | query }}{{ "{{" }} . | first | value | printf "%.0f" }}{{ "{{" }} else }}unknown{{ "{{" }} end }} nodes of zone {{ "{{" }} $labels.zone }} get no answer.{{ "{{" }} with printf `avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_zone!=%[2]q,target_zone=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone!=%[2]q,target_zone=%[2]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_zone=%[2]q,target_zone!=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone!=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.zone "") | query }} Of the packets lost, {{ "{{" }} . | first | value | humanizePercentage }} were going to {{ "{{" }} $labels.zone }} and {{ "{{" }} with printf `1 - avg(1 - (link:netsched_down_on_return:bool{cluster=%[1]q,source_zone!=%[2]q,target_zone=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone!=%[2]q,target_zone=%[2]q})) or label_replace((link:netsched_down_on_return:bool{cluster=%[1]q,source_zone=%[2]q,target_zone!=%[2]q} or max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_return_loss_ratio{cluster=%[1]q,source_zone=%[2]q,target_zone!=%[2]q})), "way", "back", "", ""))` (or $labels.cluster "") (or $labels.zone "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} the other way.{{ "{{" }} end }}{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedzoneisolated
  - alert: NetschedClusterDegraded
    expr: |-
      cluster:netsched_culprit:gravity == 4
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: critical
    annotations:
      summary: |-
        The network is slow or lossy between most zones.
      description: |-
        The typical zone pair has RTT {{ "{{" }} with printf `quantile(0.5, zone_pair:netsched_rtt_seconds:median{cluster=%[1]q})` (or $labels.cluster "") | query }}{{ "{{" }} . | first | value | humanizeDuration }}{{ "{{" }} else }}unknown{{ "{{" }} end }} (normally {{ "{{" }} with printf `quantile(0.5, zone_pair:netsched_rtt_seconds:normal{cluster=%[1]q})` (or $labels.cluster "") | query }}{{ "{{" }} . | first | value | humanizeDuration }}{{ "{{" }} else }}unknown{{ "{{" }} end }}) and loss {{ "{{" }} with printf `quantile(0.5, zone_pair:netsched_loss_ratio:median{cluster=%[1]q})` (or $labels.cluster "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} (normally {{ "{{" }} with printf `quantile(0.5, zone_pair:netsched_loss_ratio:normal{cluster=%[1]q})` (or $labels.cluster "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }}).{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q} or link:netsched_failing_flows:ratio{symptom="paths",cluster=%[1]q})` (or $labels.cluster "") | query }} {{ "{{" }} . | first | value | humanizePercentage }} of the flows lose every packet, as on a broken equal-cost path.{{ "{{" }} end }}{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedclusterdegraded
  - alert: NetschedProbesBlocked
    expr: |-
      cluster:netsched_culprit:gravity == 6
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: critical
    annotations:
      summary: |-
        Probes get no answer across the cluster.
      description: |-
        Links that still answer: {{ "{{" }} with printf `count(link:netsched_rtt_seconds:avg{cluster=%[1]q}) or vector(0)` (or $labels.cluster "") | query }}{{ "{{" }} . | first | value | printf "%.0f" }}{{ "{{" }} else }}unknown{{ "{{" }} end }}. A firewall or NetworkPolicy on the probe port is likelier than an outage of this size.{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedprobesblocked
  - alert: NetschedTcpBlocked
    expr: |-
      (cluster:netsched_culprit:gravity == 5)
      or
      (zone:netsched_culprit:gravity == 5)
      or
      (zone_pair:netsched_culprit:gravity == 5)
      or
      (node:netsched_culprit:gravity == 5)
    for: {{ .Values.rules.downFor }}
    labels:
      severity: critical
    annotations:
      summary: |-
        TCP does not get through {{ "{{" }} if $labels.source_node }}between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }}{{ "{{" }} else if $labels.node }}at node {{ "{{" }} $labels.node }}{{ "{{" }} with $labels.zone }} (zone {{ "{{" }} . }}){{ "{{" }} end }}{{ "{{" }} else if $labels.zone }}to and from zone {{ "{{" }} $labels.zone }}{{ "{{" }} else if or $labels.source_zone $labels.target_zone }}{{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }}{{ "{{" }} else }}across the cluster{{ "{{" }} end }}.
      description: |-
        UDP probes are answered {{ "{{" }} if $labels.source_node }}between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }}{{ "{{" }} else if $labels.node }}at node {{ "{{" }} $labels.node }}{{ "{{" }} with $labels.zone }} (zone {{ "{{" }} . }}){{ "{{" }} end }}{{ "{{" }} else if $labels.zone }}to and from zone {{ "{{" }} $labels.zone }}{{ "{{" }} else if or $labels.source_zone $labels.target_zone }}{{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }}{{ "{{" }} else }}across the cluster{{ "{{" }} end }}, but TCP connections fail. The cluster has {{ "{{" }} with printf `count(link:netsched_fault:score{cluster=%[1]q} and link:netsched_fault:score{symptom="tcp"})` (or $labels.cluster "") | query }}{{ "{{" }} . | first | value | printf "%.0f" }}{{ "{{" }} else }}unknown{{ "{{" }} end }} such links.{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedtcpblocked
  - alert: NetschedBandwidthLow
    expr: |-
      (cluster:netsched_culprit:gravity == 1)
      or
      (zone:netsched_culprit:gravity == 1)
      or
      (zone_pair:netsched_culprit:gravity == 1)
      or
      (node:netsched_culprit:gravity == 1)
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        Bandwidth is low {{ "{{" }} if $labels.source_node }}between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }}{{ "{{" }} else if $labels.node }}at node {{ "{{" }} $labels.node }}{{ "{{" }} with $labels.zone }} (zone {{ "{{" }} . }}){{ "{{" }} end }}{{ "{{" }} else if $labels.zone }}to and from zone {{ "{{" }} $labels.zone }}{{ "{{" }} else if or $labels.source_zone $labels.target_zone }}{{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }}{{ "{{" }} else }}across the cluster{{ "{{" }} end }}.
      description: |-
        Repeated transfers {{ "{{" }} if $labels.source_node }}between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }}{{ "{{" }} else if $labels.node }}at node {{ "{{" }} $labels.node }}{{ "{{" }} with $labels.zone }} (zone {{ "{{" }} . }}){{ "{{" }} end }}{{ "{{" }} else if $labels.zone }}to and from zone {{ "{{" }} $labels.zone }}{{ "{{" }} else if or $labels.source_zone $labels.target_zone }}{{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }}{{ "{{" }} else }}across the cluster{{ "{{" }} end }} ran far below their usual rate.{{ "{{" }} if $labels.node }} Its typical link has {{ "{{" }} with printf `node:netsched_bandwidth_factor:median{cluster=%[1]q,node=%[2]q}` (or $labels.cluster "") (or $labels.node "") | query }}{{ "{{" }} . | first | value | humanizePercentage }}{{ "{{" }} else }}unknown{{ "{{" }} end }} of its neighbours' bandwidth.{{ "{{" }} end }} The cluster's slowest link has {{ "{{" }} with printf `cluster:netsched_bandwidth_bytes_per_second:min{cluster=%[1]q} / 125000` (or $labels.cluster "") | query }}{{ "{{" }} . | first | value | printf "%.0f Mbit/s" }}{{ "{{" }} else }}unknown{{ "{{" }} end }}.{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedbandwidthlow
  - alert: NetschedMtuBlackHole
    expr: |-
      (cluster:netsched_culprit:gravity == 2)
      or
      (zone:netsched_culprit:gravity == 2)
      or
      (zone_pair:netsched_culprit:gravity == 2)
      or
      (node:netsched_culprit:gravity == 2)
      or
      (link:netsched_culprit:gravity == 2)
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        Large packets are dropped {{ "{{" }} if $labels.source_node }}between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }}{{ "{{" }} else if $labels.node }}at node {{ "{{" }} $labels.node }}{{ "{{" }} with $labels.zone }} (zone {{ "{{" }} . }}){{ "{{" }} end }}{{ "{{" }} else if $labels.zone }}to and from zone {{ "{{" }} $labels.zone }}{{ "{{" }} else if or $labels.source_zone $labels.target_zone }}{{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }}{{ "{{" }} else }}across the cluster{{ "{{" }} end }}.
      description: |-
        Small probes pass {{ "{{" }} if $labels.source_node }}between {{ "{{" }} $labels.source_node }} and {{ "{{" }} $labels.target_node }}{{ "{{" }} else if $labels.node }}at node {{ "{{" }} $labels.node }}{{ "{{" }} with $labels.zone }} (zone {{ "{{" }} . }}){{ "{{" }} end }}{{ "{{" }} else if $labels.zone }}to and from zone {{ "{{" }} $labels.zone }}{{ "{{" }} else if or $labels.source_zone $labels.target_zone }}{{ "{{" }} if eq (or $labels.source_zone "") (or $labels.target_zone "") }}within zone {{ "{{" }} or $labels.source_zone "(unknown)" }}{{ "{{" }} else }}between zones {{ "{{" }} or $labels.source_zone "(unknown)" }} and {{ "{{" }} or $labels.target_zone "(unknown)" }}{{ "{{" }} end }}{{ "{{" }} else }}across the cluster{{ "{{" }} end }}, but full-size ones vanish with no ICMP error.{{ "{{" }} if $labels.source_node }}{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="mtu",cluster=%[1]q,source_node=%[2]q,target_node=%[3]q} or link:netsched_failing_flows:ratio{symptom="mtu",cluster=%[1]q,source_node=%[3]q,target_node=%[2]q})` (or $labels.cluster "") (or $labels.source_node "") (or $labels.target_node "") | query }} That hits {{ "{{" }} . | first | value | humanizePercentage }} of the flows.{{ "{{" }} end }}{{ "{{" }} else if $labels.node }}{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="mtu",cluster=%[1]q,source_node!=%[2]q,target_node=%[2]q} or link:netsched_failing_flows:ratio{symptom="mtu",cluster=%[1]q,source_node=%[2]q,target_node!=%[2]q})` (or $labels.cluster "") (or $labels.node "") | query }} That hits {{ "{{" }} . | first | value | humanizePercentage }} of the flows.{{ "{{" }} end }}{{ "{{" }} else if $labels.zone }}{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="mtu",cluster=%[1]q,source_zone!=%[2]q,target_zone=%[2]q} or link:netsched_failing_flows:ratio{symptom="mtu",cluster=%[1]q,source_zone=%[2]q,target_zone!=%[2]q})` (or $labels.cluster "") (or $labels.zone "") | query }} That hits {{ "{{" }} . | first | value | humanizePercentage }} of the flows.{{ "{{" }} end }}{{ "{{" }} else if or $labels.source_zone $labels.target_zone }}{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="mtu",cluster=%[1]q,source_zone=%[2]q,target_zone=%[3]q} or link:netsched_failing_flows:ratio{symptom="mtu",cluster=%[1]q,source_zone=%[3]q,target_zone=%[2]q})` (or $labels.cluster "") (or $labels.source_zone "") (or $labels.target_zone "") | query }} That hits {{ "{{" }} . | first | value | humanizePercentage }} of the flows.{{ "{{" }} end }}{{ "{{" }} else }}{{ "{{" }} with printf `avg(link:netsched_failing_flows:ratio{symptom="mtu",cluster=%[1]q} or link:netsched_failing_flows:ratio{symptom="mtu",cluster=%[1]q})` (or $labels.cluster "") | query }} That hits {{ "{{" }} . | first | value | humanizePercentage }} of the flows.{{ "{{" }} end }}{{ "{{" }} end }} The cluster has {{ "{{" }} with printf `count(link:netsched_fault:score{cluster=%[1]q} and link:netsched_fault:score{symptom="mtu"})` (or $labels.cluster "") | query }}{{ "{{" }} . | first | value | printf "%.0f" }}{{ "{{" }} else }}unknown{{ "{{" }} end }} such links.{{ "{{" }} with printf `sort_desc(topk(5, max by (appgroup) (netsched_appgroup_degraded_calls_ratio{cluster=%[1]q})))` (or $labels.cluster "") | query }} AppGroups with calls across a fault:{{ "{{" }} range $at, $each := . }}{{ "{{" }} if $at }},{{ "{{" }} end }} {{ "{{" }} $each | label "appgroup" }}{{ "{{" }} end }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedmtublackhole
- name: netsched.bandwidth-and-bounds
  interval: {{ .Values.rules.slowInterval }}
  rules:
  - record: link:netsched_bandwidth_bytes_per_second:last
    expr: |-
      max by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_bandwidth_bytes_per_second{ {{- .Values.rules.selector }}})
  - record: zone_pair:netsched_bandwidth_bytes_per_second:median
    expr: |-
      (max by (cluster, source_zone, target_zone) (zone_pair:netsched_bandwidth_bytes_per_second:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) (zone_pair:netsched_links:count == 2 and on (cluster, source_zone, target_zone) link:netsched_suspect:score))
      or
      (quantile by (cluster, source_zone, target_zone) (0.5, (link:netsched_bandwidth_bytes_per_second:last
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_bandwidth_factor:median < 0.6, "source_node", "$1", "node", "(.*)"))
        unless on (cluster, target_node) max by (cluster, target_node) (label_replace(node:netsched_bandwidth_factor:median < 0.6, "target_node", "$1", "node", "(.*)")))))
      or
      (max by (cluster, source_zone, target_zone) (zone_pair:netsched_bandwidth_bytes_per_second:normal{generation="{{ .Values.rules.generation }}"}) and on (cluster, source_zone, target_zone) zone_pair:netsched_links:count unless on (cluster, source_zone, target_zone) zone_pair:netsched_loss_ratio:median == 1)
  - record: node:netsched_bandwidth_factor:median
    expr: |-
      min by (cluster, node, zone) ((label_replace(max by (cluster, node, zone) (label_replace(label_replace(quantile by (cluster, source_node, source_zone) (0.5, link:netsched_bandwidth_bytes_per_second:last / on (cluster, source_zone, target_zone) group_left () (zone_pair:netsched_bandwidth_bytes_per_second:median > 0)), "node", "$1", "source_node", "(.*)"), "zone", "$1", "source_zone", "(.*)")), "end", "source", "", ""))
      or
      (label_replace(max by (cluster, node, zone) (label_replace(label_replace(quantile by (cluster, target_node, target_zone) (0.5, link:netsched_bandwidth_bytes_per_second:last / on (cluster, source_zone, target_zone) group_left () (zone_pair:netsched_bandwidth_bytes_per_second:median > 0)), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)")), "end", "target", "", "")))
  - record: link:netsched_bandwidth_suspect:score
    expr: |-
      {{ .Values.rules.bandwidthRatio }} * zone_pair:netsched_bandwidth_bytes_per_second:median / on (cluster, source_zone, target_zone) group_right () (link:netsched_bandwidth_bytes_per_second:last < {{ .Values.rules.bandwidthFloorMbps }} * 125000) > 0.5
        unless on (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_bandwidth_unconfirmed{ {{- .Values.rules.selector }}} or netsched_link_bandwidth_lower_bound{ {{- .Values.rules.selector }}})
  - record: zone_pair:netsched_bandwidth_suspect:score
    expr: |-
      {{ .Values.rules.bandwidthRatio }} * max by (cluster, source_zone, target_zone) (zone_pair:netsched_bandwidth_bytes_per_second:normal{generation="{{ .Values.rules.generation }}"}) / on (cluster, source_zone, target_zone) (zone_pair:netsched_bandwidth_bytes_per_second:median < {{ .Values.rules.bandwidthFloorMbps }} * 125000) > 0.5
        unless on (cluster, source_zone, target_zone) (count by (cluster, source_zone, target_zone) (group by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_bandwidth_unconfirmed{ {{- .Values.rules.selector }}} or netsched_link_bandwidth_lower_bound{ {{- .Values.rules.selector }}})) >= on (cluster, source_zone, target_zone) count by (cluster, source_zone, target_zone) (link:netsched_bandwidth_bytes_per_second:last) / 4)
  - record: cluster:netsched_rtt_seconds:min
    expr: |-
      min by (cluster) (link:netsched_rtt_seconds:avg)
  - record: cluster:netsched_rtt_seconds:max
    expr: |-
      max by (cluster) (link:netsched_rtt_seconds:avg)
  - record: cluster:netsched_loss_ratio:min
    expr: |-
      min by (cluster) (link:netsched_loss_ratio:rate)
  - record: cluster:netsched_loss_ratio:max
    expr: |-
      max by (cluster) (link:netsched_loss_ratio:rate)
  - record: cluster:netsched_bandwidth_bytes_per_second:min
    expr: |-
      min by (cluster) (link:netsched_bandwidth_bytes_per_second:last)
  - record: cluster:netsched_bandwidth_bytes_per_second:max
    expr: |-
      max by (cluster) (link:netsched_bandwidth_bytes_per_second:last)
- name: netsched.endpoints
  interval: {{ .Values.rules.interval }}
  rules:
  - record: node:netsched_endpoint_rtt_seconds:last
    expr: |-
      max by (cluster, node, zone, address) (label_replace(label_replace(netsched_endpoint_rtt_seconds{ {{- .Values.rules.selector }}}, "node", "$1", "source_node", "(.*)"), "zone", "$1", "source_zone", "(.*)"))
  - record: node:netsched_endpoint_failing:bool
    expr: |-
      max by (cluster, node, zone, address, reason) (label_replace(label_replace(netsched_endpoint_failing{reason!="forbidden",{{ .Values.rules.selector }}}, "node", "$1", "source_node", "(.*)"), "zone", "$1", "source_zone", "(.*)"))
  - record: zone:netsched_endpoint_rtt_seconds:median
    expr: |-
      quantile by (cluster, zone, address) (0.5, node:netsched_endpoint_rtt_seconds:last)
  - record: address:netsched_endpoint_pooled:bool
    expr: |-
      group by (cluster, address) (last_over_time(netsched_endpoint_pooled{ {{- .Values.rules.selector }}}[{{ .Values.rules.history }}]))
  - record: zone:netsched_endpoint_rtt_seconds:normal
    expr: |-
      ((max by (cluster, zone, address) (quantile_over_time(0.95, zone:netsched_endpoint_rtt_seconds:median[{{ .Values.rules.history }}] offset {{ .Values.rules.warmUp }})) and on (cluster, address) address:netsched_endpoint_pooled:bool)
      or
      (max by (cluster, zone, address) (quantile_over_time(0.1, zone:netsched_endpoint_rtt_seconds:median[{{ .Values.rules.history }}]))))
        and on (cluster, zone, address) zone:netsched_endpoint_rtt_seconds:median offset {{ .Values.rules.warmUp }}
  - record: zone:netsched_endpoint_fault:score
    expr: |-
      ((2 * group by (cluster, zone, address) (count by (cluster, zone, address) (node:netsched_endpoint_failing:bool unless on (cluster, node) (node:netsched_unreachable:bool or node:netsched_culprit:gravity >= 5 or node:netsched_retired:bool)) unless count by (cluster, zone, address) (node:netsched_endpoint_failing:bool unless on (cluster, node) (node:netsched_unreachable:bool or node:netsched_culprit:gravity >= 5 or node:netsched_retired:bool)) <= count by (cluster, zone, address) (node:netsched_endpoint_rtt_seconds:last)))
      or
      (((quantile by (cluster, zone, address) (0.5, node:netsched_endpoint_rtt_seconds:last unless on (cluster, node, zone) node:netsched_degraded:bool) - on (cluster, zone, address) zone:netsched_endpoint_rtt_seconds:normal) / on (cluster, zone, address) (((0 * zone:netsched_endpoint_rtt_seconds:normal + {{ .Values.rules.latencyFloorSeconds }} and on (cluster, address) address:netsched_endpoint_pooled:bool)
      or
      (0 * zone:netsched_endpoint_rtt_seconds:normal + {{ .Values.rules.endpointFloorSeconds }})) + {{ .Values.rules.latencyRatio }} * zone:netsched_endpoint_rtt_seconds:normal)) > 1)
      or
      (((quantile by (cluster, zone, address) (0.5, node:netsched_endpoint_rtt_seconds:last unless on (cluster, node, zone) node:netsched_degraded:bool) - on (cluster, zone, address) zone:netsched_endpoint_rtt_seconds:normal) / on (cluster, zone, address) (((0 * zone:netsched_endpoint_rtt_seconds:normal + {{ .Values.rules.latencyFloorSeconds }} and on (cluster, address) address:netsched_endpoint_pooled:bool)
      or
      (0 * zone:netsched_endpoint_rtt_seconds:normal + {{ .Values.rules.endpointFloorSeconds }})) + {{ .Values.rules.latencyRatio }} * zone:netsched_endpoint_rtt_seconds:normal)) > 0.5 and on (cluster, zone, address) (zone:netsched_endpoint_fault:score unless on (cluster, address) address:netsched_endpoint_pooled:bool)))
        unless on (cluster, zone) label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|latency"}, "zone", "$1", "source_zone", "(.*)")
  - alert: NetschedEndpointDegraded
    expr: |-
      ((count by (cluster, address) (zone:netsched_endpoint_fault:score) > 1))
      or
      (zone:netsched_endpoint_fault:score unless on (cluster, address) (count by (cluster, address) (zone:netsched_endpoint_fault:score) > 1))
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        Endpoint {{ "{{" }} $labels.address }} is far or unreachable{{ "{{" }} with $labels.zone }} from zone {{ "{{" }} . }}{{ "{{" }} end }}.
      description: |-
        Calls to {{ "{{" }} $labels.address }} are slower than they were, or fail.{{ "{{" }} range printf `sort(count by (zone, reason) (node:netsched_endpoint_failing:bool{cluster=%[1]q,address=%[2]q}) and on (zone) zone:netsched_endpoint_fault:score{cluster=%[1]q,address=%[2]q})` (or $labels.cluster "") (or $labels.address "") | query }} In zone {{ "{{" }} or (. | label "zone") "(unknown)" }}, nodes that cannot connect: {{ "{{" }} . | value }} ({{ "{{" }} . | label "reason" }}).{{ "{{" }} end }}{{ "{{" }} range printf `sort(zone:netsched_endpoint_rtt_seconds:median{cluster=%[1]q,address=%[2]q})` (or $labels.cluster "") (or $labels.address "") | query }} From zone {{ "{{" }} or (. | label "zone") "(unknown)" }} it is now {{ "{{" }} . | value | humanizeDuration }}.{{ "{{" }} end }}{{ "{{" }} range printf `sort(zone:netsched_endpoint_rtt_seconds:normal{cluster=%[1]q,address=%[2]q} and on (zone) zone:netsched_endpoint_fault:score{cluster=%[1]q,address=%[2]q})` (or $labels.cluster "") (or $labels.address "") | query }} From zone {{ "{{" }} or (. | label "zone") "(unknown)" }} it used to be {{ "{{" }} . | value | humanizeDuration }}.{{ "{{" }} end }}
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedendpointdegraded
- name: netsched.traffic
  interval: {{ .Values.rules.slowInterval }}
  rules:
  - record: flow:netsched_bytes:rate
    expr: |-
      sum by (cluster, source_namespace, source_workload, source_zone, destination_namespace, destination_workload, destination_zone, destination_service) (max by (cluster, source_namespace, source_workload, source_zone, destination_namespace, destination_workload, destination_zone, destination_service, instance) (sum by (cluster, source_namespace, source_workload, source_zone, destination_namespace, destination_workload, destination_zone, destination_service, instance, job) (max by (cluster, source_namespace, source_workload, source_zone, destination_namespace, destination_workload, destination_zone, destination_service, instance, job, pod) (
      (((netsched_flow_bytes_total{ {{- .Values.rules.selector }}} unless netsched_flow_bytes_total{ {{- .Values.rules.selector }}} offset {{ .Values.rules.trafficWindow }} > 0) and on (cluster, instance, job, prometheus_replica, replica) netsched_flow_coverage_ratio{ {{- .Values.rules.selector }}} offset {{ .Values.rules.trafficWindow }}) / scalar(max(timestamp(netsched_flow_coverage_ratio{ {{- .Values.rules.selector }}})) - max(timestamp(netsched_flow_coverage_ratio{ {{- .Values.rules.selector }}} offset {{ .Values.rules.trafficWindow }}))))
      or
      (rate(netsched_flow_bytes_total{ {{- .Values.rules.selector }}}[{{ .Values.rules.trafficWindow }}]))
      ))))
  - record: flow:netsched_connections:rate
    expr: |-
      sum by (cluster, source_namespace, source_workload, source_zone, destination_namespace, destination_workload, destination_zone, destination_service) (max by (cluster, source_namespace, source_workload, source_zone, destination_namespace, destination_workload, destination_zone, destination_service, instance) (sum by (cluster, source_namespace, source_workload, source_zone, destination_namespace, destination_workload, destination_zone, destination_service, instance, job) (max by (cluster, source_namespace, source_workload, source_zone, destination_namespace, destination_workload, destination_zone, destination_service, instance, job, pod) (
      (((netsched_flow_connections_total{ {{- .Values.rules.selector }}} unless netsched_flow_connections_total{ {{- .Values.rules.selector }}} offset {{ .Values.rules.trafficWindow }} > 0) and on (cluster, instance, job, prometheus_replica, replica) netsched_flow_coverage_ratio{ {{- .Values.rules.selector }}} offset {{ .Values.rules.trafficWindow }}) / scalar(max(timestamp(netsched_flow_coverage_ratio{ {{- .Values.rules.selector }}})) - max(timestamp(netsched_flow_coverage_ratio{ {{- .Values.rules.selector }}} offset {{ .Values.rules.trafficWindow }}))))
      or
      (rate(netsched_flow_connections_total{ {{- .Values.rules.selector }}}[{{ .Values.rules.trafficWindow }}]))
      ))))
  - record: workload_pair:netsched_cross_zone_bytes:rate
    expr: |-
      (sum by (cluster, source_namespace, source_workload, destination_namespace, destination_workload) (flow:netsched_bytes:rate{source_zone!="",destination_zone!=""} unless on (source_zone, destination_zone) label_replace(count by (source_zone) (flow:netsched_bytes:rate{source_zone!="",destination_zone!=""}), "destination_zone", "$1", "source_zone", "(.*)")))
      or
      (0 * sum by (cluster, source_namespace, source_workload, destination_namespace, destination_workload) (flow:netsched_bytes:rate{source_zone!="",destination_zone!=""}))
  - record: workload:netsched_cross_zone_bytes:rate
    expr: |-
      sum by (cluster, source_namespace, source_workload) (workload_pair:netsched_cross_zone_bytes:rate)
  - record: namespace:netsched_cross_zone_bytes:rate
    expr: |-
      sum by (cluster, source_namespace) (workload:netsched_cross_zone_bytes:rate)
  - record: node:netsched_flow_coverage_ratio:min
    expr: |-
      min by (cluster, node) (label_replace((min by (cluster, source_node) (netsched_flow_coverage_ratio{ {{- .Values.rules.selector }}}))
      or
      (0 * count by (cluster, source_node) (netsched_probe_peers{ {{- .Values.rules.selector }}}) and on (cluster) min by (cluster, source_node) (netsched_flow_coverage_ratio{ {{- .Values.rules.selector }}})), "node", "$1", "source_node", "(.*)"))
  - record: cluster:netsched_flow_coverage_ratio:avg
    expr: |-
      avg by (cluster) (node:netsched_flow_coverage_ratio:min)
- name: netsched.health
  interval: {{ .Values.rules.interval }}
  rules:
  - alert: NetschedAppGroupOnDegradedLink
    expr: |-
      max by (cluster, appgroup, workload_namespace, source_workload, target_workload) (netsched_appgroup_degraded_calls_ratio{appgroup=~"{{ .Values.rules.appGroups }}",{{ .Values.rules.selector }}} or (netsched_appgroup_degraded_calls_ratio{ {{- .Values.rules.selector }}} unless on (cluster) ALERTS{alertname=~"NetschedLinkDegraded|NetschedLinkDown|NetschedNodeUnreachable|NetschedNodeDegraded|NetschedNodeLinksDegraded|NetschedZonePairDegraded|NetschedZonePartition|NetschedZoneDegraded|NetschedZoneIsolated|NetschedClusterDegraded|NetschedProbesBlocked|NetschedTcpBlocked|NetschedBandwidthLow|NetschedMtuBlackHole"})) > 0
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        AppGroup {{ "{{" }} $labels.appgroup }} talks across a degraded link.
      description: |-
        {{ "{{" }} $value | humanizePercentage }} of the calls from {{ "{{" }} $labels.source_workload }} to {{ "{{" }} $labels.target_workload }} in namespace {{ "{{" }} $labels.workload_namespace }} cross a degraded link.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedappgroupondegradedlink
  - alert: NetschedAppGroupShortOfZones
    expr: |-
      max by (cluster, appgroup, workload_namespace, workload) (netsched_appgroup_short_of_zones_ratio{ {{- .Values.rules.selector }}})
        unless on (cluster) ALERTS{alertname=~"NetschedNodeUnreachable|NetschedZoneIsolated"}
    for: {{ .Values.rules.degradedFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        A workload of AppGroup {{ "{{" }} $labels.appgroup }} is in too few zones.
      description: |-
        The replicas of {{ "{{" }} $labels.workload }} in namespace {{ "{{" }} $labels.workload_namespace }} are in fewer zones than its minZones asks, or too many are in one. The fullest zone holds {{ "{{" }} $value | humanizePercentage }} of them.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedappgroupshortofzones
  - alert: NetschedAppGroupInvalid
    expr: |-
      max by (cluster, appgroup) (netsched_appgroup_valid{ {{- .Values.rules.selector }}}) == 0
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        AppGroup {{ "{{" }} $labels.appgroup }} is invalid.
      description: |-
        The pods of AppGroup {{ "{{" }} $labels.appgroup }} are scheduled with no regard to the network. Its status says why it is invalid.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedappgroupinvalid
  - alert: NetschedReplicaOverItsShare
    expr: |-
      max by (cluster, workload_namespace, destination_service) (netsched_route_load_ratio{ {{- .Values.rules.selector }}})
        > 1.2 * max by (cluster, workload_namespace, destination_service) (netsched_route_load_limit_ratio{ {{- .Values.rules.selector }}})
        unless (max by (cluster, workload_namespace, destination_service) (netsched_route_stray_ratio{of="bytes",{{ .Values.rules.selector }}}) > 0.2 unless max by (cluster, workload_namespace, destination_service) (netsched_route_stray_ratio{of="connections",{{ .Values.rules.selector }}}) > 0.2)
        unless on (cluster) ALERTS{alertname=~"NetschedLinkDegraded|NetschedLinkDown|NetschedNodeUnreachable|NetschedNodeDegraded|NetschedNodeLinksDegraded|NetschedZonePairDegraded|NetschedZonePartition|NetschedZoneDegraded|NetschedZoneIsolated|NetschedClusterDegraded|NetschedProbesBlocked|NetschedTcpBlocked|NetschedBandwidthLow|NetschedMtuBlackHole"}
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        A replica of a routed Service gets far more than its share.
      description: |-
        A replica of Service {{ "{{" }} $labels.destination_service }} in namespace {{ "{{" }} $labels.workload_namespace }} gets {{ "{{" }} $value | printf "%.1f" }} times the mean.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedreplicaoveritsshare
  - alert: NetschedExporterDown
    expr: |-
      ((max by (cluster, node) (netsched_node_ready{ {{- .Values.rules.selector }}} unless on (cluster, node) (netsched_node_retiring{ {{- .Values.rules.selector }}} or max by (cluster, node, zone) (label_replace(label_replace(group by (cluster, target_node, target_zone) ((link:netsched_fault:score{symptom=~"down|tcp|mtu"}
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)")))), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)"))) unless on (cluster, zone) ((max by (cluster, zone, peer) (label_replace(label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|mtu"}, "zone", "$1", "source_zone", "(.*)"), "peer", "$1", "target_zone", "(.*)")))
      or
      (max by (cluster, zone, peer) (label_replace(label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|mtu"}, "zone", "$1", "target_zone", "(.*)"), "peer", "$1", "source_zone", "(.*)"))))) == 1) unless on (cluster, node) (label_replace(netsched_probe_last_round_timestamp_seconds{ {{- .Values.rules.selector }}}, "node", "$1", "source_node", "(.*)") or node:netsched_unreachable:bool))
        unless on (cluster) ((count by (cluster) ((max by (cluster, node) (netsched_node_ready{ {{- .Values.rules.selector }}} unless on (cluster, node) (netsched_node_retiring{ {{- .Values.rules.selector }}} or max by (cluster, node, zone) (label_replace(label_replace(group by (cluster, target_node, target_zone) ((link:netsched_fault:score{symptom=~"down|tcp|mtu"}
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)")))), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)"))) unless on (cluster, zone) ((max by (cluster, zone, peer) (label_replace(label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|mtu"}, "zone", "$1", "source_zone", "(.*)"), "peer", "$1", "target_zone", "(.*)")))
      or
      (max by (cluster, zone, peer) (label_replace(label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|mtu"}, "zone", "$1", "target_zone", "(.*)"), "peer", "$1", "source_zone", "(.*)"))))) == 1) unless on (cluster, node) (label_replace(netsched_probe_last_round_timestamp_seconds{ {{- .Values.rules.selector }}}, "node", "$1", "source_node", "(.*)") or node:netsched_unreachable:bool)) >= 2) > on (cluster) count by (cluster) (max by (cluster, node) (netsched_node_ready{ {{- .Values.rules.selector }}} unless on (cluster, node) (netsched_node_retiring{ {{- .Values.rules.selector }}} or max by (cluster, node, zone) (label_replace(label_replace(group by (cluster, target_node, target_zone) ((link:netsched_fault:score{symptom=~"down|tcp|mtu"}
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)")))), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)"))) unless on (cluster, zone) ((max by (cluster, zone, peer) (label_replace(label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|mtu"}, "zone", "$1", "source_zone", "(.*)"), "peer", "$1", "target_zone", "(.*)")))
      or
      (max by (cluster, zone, peer) (label_replace(label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|mtu"}, "zone", "$1", "target_zone", "(.*)"), "peer", "$1", "source_zone", "(.*)"))))) == 1) / 2)
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        The exporter on node {{ "{{" }} $labels.node }} is down.
      description: |-
        Node {{ "{{" }} $labels.node }} is Ready, but its exporter is not running or not scraped. This is not a network fault.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedexporterdown
  - alert: NetschedExportersNotScraped
    expr: |-
      ((count by (cluster) ((max by (cluster, node) (netsched_node_ready{ {{- .Values.rules.selector }}} unless on (cluster, node) (netsched_node_retiring{ {{- .Values.rules.selector }}} or max by (cluster, node, zone) (label_replace(label_replace(group by (cluster, target_node, target_zone) ((link:netsched_fault:score{symptom=~"down|tcp|mtu"}
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)")))), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)"))) unless on (cluster, zone) ((max by (cluster, zone, peer) (label_replace(label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|mtu"}, "zone", "$1", "source_zone", "(.*)"), "peer", "$1", "target_zone", "(.*)")))
      or
      (max by (cluster, zone, peer) (label_replace(label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|mtu"}, "zone", "$1", "target_zone", "(.*)"), "peer", "$1", "source_zone", "(.*)"))))) == 1) unless on (cluster, node) (label_replace(netsched_probe_last_round_timestamp_seconds{ {{- .Values.rules.selector }}}, "node", "$1", "source_node", "(.*)") or node:netsched_unreachable:bool)) >= 2) > on (cluster) count by (cluster) (max by (cluster, node) (netsched_node_ready{ {{- .Values.rules.selector }}} unless on (cluster, node) (netsched_node_retiring{ {{- .Values.rules.selector }}} or max by (cluster, node, zone) (label_replace(label_replace(group by (cluster, target_node, target_zone) ((link:netsched_fault:score{symptom=~"down|tcp|mtu"}
        unless on (cluster, source_node) max by (cluster, source_node) (label_replace(node:netsched_lost:bool, "source_node", "$1", "node", "(.*)")))), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)"))) unless on (cluster, zone) ((max by (cluster, zone, peer) (label_replace(label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|mtu"}, "zone", "$1", "source_zone", "(.*)"), "peer", "$1", "target_zone", "(.*)")))
      or
      (max by (cluster, zone, peer) (label_replace(label_replace(zone_pair:netsched_fault:score{symptom=~"down|tcp|mtu"}, "zone", "$1", "target_zone", "(.*)"), "peer", "$1", "source_zone", "(.*)"))))) == 1) / 2)
      or
      (0 * absent(netsched_probe_last_round_timestamp_seconds{ {{- .Values.rules.selector }}} or netsched_node_ready{ {{- .Values.rules.selector }}}))
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        Most exporters are down or not scraped.
      description: |-
        {{ "{{" }} if $value }}{{ "{{" }} $value }} Ready nodes have no exporter metrics{{ "{{" }} else }}No exporter or controller is scraped{{ "{{" }} end }}, so the network is not being watched.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedexportersnotscraped
  - alert: NetschedNodeUnmeasured
    expr: |-
      max by (cluster, node, zone) (label_replace(label_replace(count by (cluster, target_node, target_zone) (group by (cluster, source_node, target_node, target_zone) (netsched_link_unanswered{ {{- .Values.rules.selector }}})), "node", "$1", "target_node", "(.*)"), "zone", "$1", "target_zone", "(.*)"))
        and on (cluster, node) label_replace(netsched_probe_last_round_timestamp_seconds{ {{- .Values.rules.selector }}}, "node", "$1", "source_node", "(.*)")
        unless on (cluster, node) (node:netsched_observers:count or netsched_node_retiring{ {{- .Values.rules.selector }}})
        unless on (cluster) cluster:netsched_culprit:gravity == 6
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        Node {{ "{{" }} $labels.node }} has never answered a probe.
      description: |-
        The exporter on {{ "{{" }} $labels.node }} runs, but no probe has ever reached it. Nodes that try: {{ "{{" }} $value }}.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschednodeunmeasured
  - alert: NetschedLinksUnanswered
    expr: |-
      max by (cluster, source_zone, target_zone) (((count by (cluster, source_zone, target_zone) (group by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_unanswered{ {{- .Values.rules.selector }}} and netsched_link_unanswered{ {{- .Values.rules.selector }}} offset {{ .Values.rules.rttWindow }})
        and on (cluster, target_node) max by (cluster, target_node) (label_replace((node:netsched_observers:count unless on (cluster, node) node:netsched_unreachable:bool), "target_node", "$1", "node", "(.*)"))
        unless on (cluster, source_node, target_node, source_zone, target_zone) link:netsched_down:bool)
        unless on (cluster, source_zone, target_zone) zone_pair:netsched_blamed:gravity == 6
        unless on (cluster) cluster:netsched_culprit:gravity == 6) unless on (cluster, source_zone, target_zone) (0 * (count by (cluster, source_zone, target_zone) (group by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_unanswered{ {{- .Values.rules.selector }}} and netsched_link_unanswered{ {{- .Values.rules.selector }}} offset {{ .Values.rules.rttWindow }})
        and on (cluster, target_node) max by (cluster, target_node) (label_replace((node:netsched_observers:count unless on (cluster, node) node:netsched_unreachable:bool), "target_node", "$1", "node", "(.*)"))
        unless on (cluster, source_node, target_node, source_zone, target_zone) link:netsched_down:bool)
        unless on (cluster, source_zone, target_zone) zone_pair:netsched_blamed:gravity == 6
        unless on (cluster) cluster:netsched_culprit:gravity == 6) + on (cluster, source_zone) group_left () max by (cluster, source_zone) (netsched_probe_name_hash{of="zone",{{ .Values.rules.selector }}})
        > on (cluster, target_zone) group_left () label_replace(max by (cluster, source_zone) (netsched_probe_name_hash{of="zone",{{ .Values.rules.selector }}}), "target_zone", "$1", "source_zone", "(.*)")))
      or
      (label_replace(label_replace(label_replace((count by (cluster, source_zone, target_zone) (group by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_unanswered{ {{- .Values.rules.selector }}} and netsched_link_unanswered{ {{- .Values.rules.selector }}} offset {{ .Values.rules.rttWindow }})
        and on (cluster, target_node) max by (cluster, target_node) (label_replace((node:netsched_observers:count unless on (cluster, node) node:netsched_unreachable:bool), "target_node", "$1", "node", "(.*)"))
        unless on (cluster, source_node, target_node, source_zone, target_zone) link:netsched_down:bool)
        unless on (cluster, source_zone, target_zone) zone_pair:netsched_blamed:gravity == 6
        unless on (cluster) cluster:netsched_culprit:gravity == 6) and on (cluster, source_zone, target_zone) (0 * (count by (cluster, source_zone, target_zone) (group by (cluster, source_node, target_node, source_zone, target_zone) (netsched_link_unanswered{ {{- .Values.rules.selector }}} and netsched_link_unanswered{ {{- .Values.rules.selector }}} offset {{ .Values.rules.rttWindow }})
        and on (cluster, target_node) max by (cluster, target_node) (label_replace((node:netsched_observers:count unless on (cluster, node) node:netsched_unreachable:bool), "target_node", "$1", "node", "(.*)"))
        unless on (cluster, source_node, target_node, source_zone, target_zone) link:netsched_down:bool)
        unless on (cluster, source_zone, target_zone) zone_pair:netsched_blamed:gravity == 6
        unless on (cluster) cluster:netsched_culprit:gravity == 6) + on (cluster, source_zone) group_left () max by (cluster, source_zone) (netsched_probe_name_hash{of="zone",{{ .Values.rules.selector }}})
        > on (cluster, target_zone) group_left () label_replace(max by (cluster, source_zone) (netsched_probe_name_hash{of="zone",{{ .Values.rules.selector }}}), "target_zone", "$1", "source_zone", "(.*)")), "was_zone", "$1", "source_zone", "(.*)"), "source_zone", "$1", "target_zone", "(.*)"), "target_zone", "$1", "was_zone", "(.*)")))
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        Links between zones {{ "{{" }} $labels.source_zone }} and {{ "{{" }} $labels.target_zone }} have never answered.
      description: |-
        {{ "{{" }} $value }} links between zones {{ "{{" }} $labels.source_zone }} and {{ "{{" }} $labels.target_zone }} have had no answer since their exporters started, though their targets answer other nodes.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedlinksunanswered
  - alert: NetschedRulesAbsent
    expr: |-
      count by (cluster) (group by (cluster, source_node) (netsched_probe_peers{ {{- .Values.rules.selector }}} > 0))
        unless on (cluster) (cluster:netsched_link_probes:median or cluster:netsched_culprit:gravity)
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        The recording rules give no figures.
      description: |-
        {{ "{{" }} $value }} nodes probe, but nothing is recorded from them. Network alerts cannot fire and the scorer gets no new data.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedrulesabsent
  - alert: NetschedDataStale
    expr: |-
      (max by (cluster, node, zone) (label_replace(label_replace(max by (cluster, source_node, source_zone) (time() - max by (cluster, source_node, source_zone) (netsched_probe_last_round_timestamp_seconds{ {{- .Values.rules.selector }}}) > {{ .Values.rules.staleSeconds }}), "node", "$1", "source_node", "(.*)"), "zone", "$1", "source_zone", "(.*)")))
      or
      (max by (cluster, component) (netsched_snapshot_age_seconds{component="controller",{{ .Values.rules.selector }}} or (netsched_snapshot_age_seconds{ {{- .Values.rules.selector }}} unless on (cluster) (netsched_snapshot_age_seconds{component="controller",{{ .Values.rules.selector }}} > {{ .Values.rules.staleSeconds }}))) > {{ .Values.rules.staleSeconds }}
        unless on (cluster) (ALERTS{alertname=~"NetschedExportersNotScraped|NetschedProbesBlocked|NetschedRulesAbsent"} and on (cluster) netsched_node_ready{ {{- .Values.rules.selector }}}))
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        Network data is stale.
      description: |-
        {{ "{{" }} if $labels.node }}The last probe round of node {{ "{{" }} $labels.node }}{{ "{{" }} else }}The {{ "{{" }} $labels.component }}'s snapshot{{ "{{" }} end }} is {{ "{{" }} $value | humanizeDuration }} old.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netscheddatastale
  - alert: NetschedScorerNotSteering
    expr: |-
      max by (cluster, reason) (netsched_scorer_neutral{reason="not_synced",{{ .Values.rules.selector }}} or (netsched_scorer_neutral{reason="no_snapshot",{{ .Values.rules.selector }}} unless on (cluster) ((ALERTS{alertname=~"NetschedExportersNotScraped|NetschedProbesBlocked|NetschedRulesAbsent"} and on (cluster) netsched_node_ready{ {{- .Values.rules.selector }}}) or ALERTS{alertname=~"NetschedMirrorStale"} or (netsched_snapshot_age_seconds{component="controller",{{ .Values.rules.selector }}} > {{ .Values.rules.staleSeconds }})))) == 1
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        A scorer or webhook has nothing to steer pods by.
      description: |-
        It has {{ "{{" }} if eq $labels.reason "no_snapshot" }}never loaded a snapshot{{ "{{" }} else }}not read the cluster's pods, nodes and AppGroups{{ "{{" }} end }}, so it steers no pod.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedscorernotsteering
  - alert: NetschedMirrorStale
    expr: |-
      time() - max by (cluster) (netsched_controller_mirror_timestamp_seconds{ {{- .Values.rules.selector }}}) > {{ .Values.rules.staleSeconds }}
        unless on (cluster) ((ALERTS{alertname=~"NetschedExportersNotScraped|NetschedProbesBlocked|NetschedRulesAbsent"} and on (cluster) netsched_node_ready{ {{- .Values.rules.selector }}}) or (netsched_snapshot_age_seconds{component="controller",{{ .Values.rules.selector }}} > {{ .Values.rules.staleSeconds }}))
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        The NetworkTopology object is stale.
      description: |-
        The controller {{ "{{" }} if gt $value 1e9 }}has not written cluster-network since it started{{ "{{" }} else }}last wrote cluster-network {{ "{{" }} $value | humanizeDuration }} ago{{ "{{" }} end }}.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedmirrorstale
  - alert: NetschedControllerDown
    expr: |-
      count by (cluster) (node:netsched_last_probe_timestamp_seconds:max)
        unless on (cluster) (netsched_controller_mirror_timestamp_seconds{ {{- .Values.rules.selector }}} or cluster:netsched_culprit:gravity >= 5 or cluster:netsched_culprit:gravity == 2 or zone:netsched_culprit:gravity >= 5 or zone:netsched_culprit:gravity == 2 or zone_pair:netsched_culprit:gravity >= 5 or zone_pair:netsched_culprit:gravity == 2)
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        No controller is running or scraped.
      description: |-
        Exporters report from {{ "{{" }} $value }} nodes, but no controller does. Peer lists, the NetworkTopology object and the check on the scheduler have stopped.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedcontrollerdown
  - alert: NetschedWebhookDown
    expr: |-
      max by (cluster) (netsched_controller_labelled_namespaces{ {{- .Values.rules.selector }}}) > 0
        unless on (cluster) (netsched_webhook_pods_total{ {{- .Values.rules.selector }}} or cluster:netsched_culprit:gravity >= 5 or cluster:netsched_culprit:gravity == 2 or zone:netsched_culprit:gravity >= 5 or zone:netsched_culprit:gravity == 2 or zone_pair:netsched_culprit:gravity >= 5 or zone_pair:netsched_culprit:gravity == 2)
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        No webhook is running or scraped.
      description: |-
        Without it no pod is steered and no Service is routed by a namespace's label. Namespaces that have one: {{ "{{" }} $value }}.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedwebhookdown
  - alert: NetschedSchedulerDown
    expr: |-
      min by (cluster) (netsched_scheduler_lease_age_seconds{ {{- .Values.rules.selector }}}) > {{ .Values.rules.schedulerLeaseSeconds }}
    for: {{ .Values.rules.downFor }}
    labels:
      severity: critical
    annotations:
      summary: |-
        No netsched scheduler is running.
      description: |-
        {{ "{{" }} if gt $value 1e9 }}No scheduler has taken the Lease{{ "{{" }} else }}The scheduler's Lease was last renewed {{ "{{" }} $value | humanizeDuration }} ago{{ "{{" }} end }}. Pods with schedulerName netsched stay Pending.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedschedulerdown
  - alert: NetschedScorerDown
    expr: |-
      min by (cluster) (netsched_scheduler_lease_age_seconds{ {{- .Values.rules.selector }}}) <= {{ .Values.rules.schedulerLeaseSeconds }}
        unless on (cluster) (netsched_scorer_requests_total{ {{- .Values.rules.selector }}} or cluster:netsched_culprit:gravity >= 5 or cluster:netsched_culprit:gravity == 2 or zone:netsched_culprit:gravity >= 5 or zone:netsched_culprit:gravity == 2 or zone_pair:netsched_culprit:gravity >= 5 or zone_pair:netsched_culprit:gravity == 2)
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        No scorer is running or scraped.
      description: |-
        A scheduler renewed its Lease {{ "{{" }} $value | humanizeDuration }} ago, but no scorer reports. kube-scheduler hides this and places pods with no regard to the network.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedscorerdown
  - alert: NetschedScorerFailing
    expr: |-
      sum by (cluster) (rate(netsched_scorer_requests_total{outcome=~"error|invalid",{{ .Values.rules.selector }}}[{{ .Values.rules.healthWindow }}])) / sum by (cluster) (rate(netsched_scorer_requests_total{ {{- .Values.rules.selector }}}[{{ .Values.rules.healthWindow }}])) > {{ .Values.rules.scorerErrorRatio }}
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        The scorer fails extender calls.
      description: |-
        {{ "{{" }} $value | humanizePercentage }} of extender calls fail. kube-scheduler hides this and places those pods with no regard to the network.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedscorerfailing
  - alert: NetschedScorerSlow
    expr: |-
      histogram_quantile(0.9, sum by (cluster, le) (rate(netsched_scorer_request_duration_seconds_bucket{ {{- .Values.rules.selector }}}[{{ .Values.rules.healthWindow }}]))) > {{ .Values.rules.scorerSlowSeconds }}
    for: {{ .Values.rules.healthFor }}
    labels:
      severity: warning
    annotations:
      summary: |-
        The scorer is slow.
      description: |-
        One extender call in ten takes {{ "{{" }} $value | humanizeDuration }} or more, and the scheduler waits for each in turn.
      runbook_url: |-
        {{ .Values.rules.runbookUrl }}#netschedscorerslow
{{- end }}
