"""Every recorded series, and every metric of the scorer and the controller, spelled once.

The exporter's raw metrics are in `netsched_exporter.names`. This module imports nothing.
"""

# Recorded, by source_node, target_node, source_zone, target_zone.
LINK_RTT = "link:netsched_rtt_seconds:avg"
LINK_LOSS = "link:netsched_loss_ratio:rate"
LINK_BANDWIDTH = "link:netsched_bandwidth_bytes_per_second:last"

# Recorded, by source_zone, target_zone: baselines that one sick node does not move.
ZONE_RTT = "zone_pair:netsched_rtt_seconds:median"
ZONE_LOSS = "zone_pair:netsched_loss_ratio:median"
ZONE_BANDWIDTH = "zone_pair:netsched_bandwidth_bytes_per_second:median"

# Recorded, by node, zone. A link's RTT or loss is about baseline + excess(source) + excess(target);
# its bandwidth is about baseline * the smaller factor.
NODE_RTT_EXCESS = "node:netsched_rtt_excess_seconds:median"
NODE_LOSS_EXCESS = "node:netsched_loss_excess_ratio:median"
NODE_BANDWIDTH_FACTOR = "node:netsched_bandwidth_factor:median"
NODE_LAST_PROBE = "node:netsched_last_probe_timestamp_seconds:max"

# Recorded while there are any, also by symptom: tcp, mtu (large packets vanish) or paths (all do).
LINK_FAILING_FLOWS = "link:netsched_failing_flows:ratio"
NODE_FAILING_FLOWS = "node:netsched_failing_flows:ratio"
ZONE_FAILING_FLOWS = "zone_pair:netsched_failing_flows:ratio"

# Recorded for endpoints outside the cluster, also by address.
NODE_ENDPOINT_RTT = "node:netsched_endpoint_rtt_seconds:last"
NODE_ENDPOINT_FAILING = "node:netsched_endpoint_failing:bool"
ZONE_ENDPOINT_RTT = "zone:netsched_endpoint_rtt_seconds:median"
ZONE_ENDPOINT_NORMAL = "zone:netsched_endpoint_rtt_seconds:normal"

# Recorded, one for the cluster.
CLUSTER_RTT_MIN = "cluster:netsched_rtt_seconds:min"
CLUSTER_RTT_MAX = "cluster:netsched_rtt_seconds:max"
CLUSTER_LOSS_MIN = "cluster:netsched_loss_ratio:min"
CLUSTER_LOSS_MAX = "cluster:netsched_loss_ratio:max"
CLUSTER_BANDWIDTH_MIN = "cluster:netsched_bandwidth_bytes_per_second:min"
CLUSTER_BANDWIDTH_MAX = "cluster:netsched_bandwidth_bytes_per_second:max"
CLUSTER_LINK_PROBES = "cluster:netsched_link_probes:median"

# Recorded from netsched-flows, a second, by the exporter's FLOW_LABELS.
FLOW_BYTES = "flow:netsched_bytes:rate"
FLOW_CONNECTIONS = "flow:netsched_connections:rate"
# By source_namespace; then also source_workload; then also destination_namespace and destination_workload.
NAMESPACE_CROSS_ZONE_BYTES = "namespace:netsched_cross_zone_bytes:rate"
WORKLOAD_CROSS_ZONE_BYTES = "workload:netsched_cross_zone_bytes:rate"
PAIR_CROSS_ZONE_BYTES = "workload_pair:netsched_cross_zone_bytes:rate"
# By node, and for the cluster. Absent where no agent runs at all.
NODE_FLOW_COVERAGE = "node:netsched_flow_coverage_ratio:min"
CLUSTER_FLOW_COVERAGE = "cluster:netsched_flow_coverage_ratio:avg"

# Recorded verdicts: present, with value 1, only while true.
NODE_UNREACHABLE = "node:netsched_unreachable:bool"
NODE_DEGRADED = "node:netsched_degraded:bool"
ZONE_DEGRADED = "zone_pair:netsched_degraded:bool"
LINK_DEGRADED = "link:netsched_degraded:bool"

# Recorded steps between the figures and the alerts. Only rules and dashboards should read them.
LINK_PROBES = "link:netsched_probes:increase"
LINK_DOWN = "link:netsched_down:bool"
LINK_DOWN_ON_RETURN = "link:netsched_down_on_return:bool"
NODE_PROBES = "node:netsched_link_probes:avg"
NODE_OBSERVERS = "node:netsched_observers:count"
NODE_RETIRED = "node:netsched_retired:bool"
NODE_NAME_HASH = "node:netsched_name_hash:last"
NODE_LOST = "node:netsched_lost:bool"
ZONE_NODES = "zone:netsched_nodes:count"
ZONE_LINKS = "zone_pair:netsched_links:count"
ZONE_RTT_HEALTHY = "zone_pair:netsched_rtt_seconds:healthy"
ZONE_LOSS_HEALTHY = "zone_pair:netsched_loss_ratio:healthy"
ZONE_BANDWIDTH_HEALTHY = "zone_pair:netsched_bandwidth_bytes_per_second:healthy"
ZONE_RTT_NORMAL = "zone_pair:netsched_rtt_seconds:normal"
ZONE_LOSS_NORMAL = "zone_pair:netsched_loss_ratio:normal"
ZONE_BANDWIDTH_NORMAL = "zone_pair:netsched_bandwidth_bytes_per_second:normal"
LINK_BANDWIDTH_SUSPECT = "link:netsched_bandwidth_suspect:score"
PAIR_BANDWIDTH_SUSPECT = "zone_pair:netsched_bandwidth_suspect:score"
LINK_SUSPECT = "link:netsched_suspect:score"
NODE_SUSPECT = "node:netsched_suspect:score"
PAIR_SUSPECT = "zone_pair:netsched_suspect:score"
LINK_FAULT = "link:netsched_fault:score"
NODE_FAULT = "node:netsched_fault:score"
PAIR_FAULT = "zone_pair:netsched_fault:score"
ENDPOINT_POOLED = "address:netsched_endpoint_pooled:bool"
ZONE_ENDPOINT_FAULT = "zone:netsched_endpoint_fault:score"
ZONE_FAULTY_PAIRS = "zone:netsched_faulty_pairs:count"
ZONE_FAULT = "zone:netsched_fault:bool"
CLUSTER_FAULT = "cluster:netsched_fault:bool"
ZONE_BLAMED = "zone:netsched_blamed:gravity"
PAIR_BLAMED = "zone_pair:netsched_blamed:gravity"
NODE_BLAMED = "node:netsched_blamed:gravity"
LINK_BLAMED = "link:netsched_blamed:gravity"
NODE_MOST_LINKS = "node:netsched_most_links_faulty:gravity"
NODE_SOME_LINKS = "node:netsched_some_links_faulty:gravity"
LINK_UNEXPLAINED = "link:netsched_unexplained:gravity"
LINK_LEFT_OVER = "link:netsched_left_over:gravity"
LINK_ALONE = "link:netsched_alone:gravity"
PAIR_UNEXPLAINED = "zone_pair:netsched_unexplained:gravity"
CLUSTER_CULPRIT = "cluster:netsched_culprit:gravity"
ZONE_CULPRIT = "zone:netsched_culprit:gravity"
PAIR_CULPRIT = "zone_pair:netsched_culprit:gravity"
NODE_CULPRIT = "node:netsched_culprit:gravity"
LINK_CULPRIT = "link:netsched_culprit:gravity"

# Exported by the scorer.
SCORER_REQUESTS = "netsched_scorer_requests_total"
SCORER_REQUEST_DURATION = "netsched_scorer_request_duration_seconds"
SCORER_NEUTRAL = "netsched_scorer_neutral"
SCORER_PLANS = "netsched_scorer_plans_total"
SCORER_PLAN_DURATION = "netsched_scorer_plan_duration_seconds"
SCORER_PLAN_DEADLINES = "netsched_scorer_plan_deadlines_total"
SCORER_BINDINGS = "netsched_scorer_bindings_total"

# Exported by the webhook, which also has the scorer's series on plans and on being neutral.
WEBHOOK_PODS = "netsched_webhook_pods_total"
WEBHOOK_BINDINGS = "netsched_webhook_bindings_total"
WEBHOOK_REQUEST_DURATION = "netsched_webhook_request_duration_seconds"
ROUTE_LOAD = "netsched_route_load_ratio"
ROUTE_LOAD_LIMIT = "netsched_route_load_limit_ratio"
ROUTE_STRAY = "netsched_route_stray_ratio"
ROUTE_CHANGES = "netsched_route_changes_total"
ROUTES_UNWRITTEN = "netsched_routes_unwritten"

# Exported by every server. The first three have component="scorer", "webhook" or "controller".
SNAPSHOT_AGE = "netsched_snapshot_age_seconds"
REFRESH_FAILURES = "netsched_snapshot_refresh_failures_total"
REFRESH_DURATION = "netsched_snapshot_refresh_duration_seconds"
WATCH_FAILURES = "netsched_watch_failures_total"

# Exported by the controller.
MIRROR_TIMESTAMP = "netsched_controller_mirror_timestamp_seconds"
CONTROLLER_ENDPOINTS = "netsched_controller_endpoints"
MOVES = "netsched_controller_moves_total"
RELEASED_PODS = "netsched_controller_released_pods"
LABELLED_NAMESPACES = "netsched_controller_labelled_namespaces"
NODE_READY = "netsched_node_ready"
NODE_RETIRING = "netsched_node_retiring"
SCHEDULER_LEASE_AGE = "netsched_scheduler_lease_age_seconds"
APPGROUP_VALID = "netsched_appgroup_valid"
APPGROUP_SCORE = "netsched_appgroup_score"
APPGROUP_RTT = "netsched_appgroup_rtt_seconds"
APPGROUP_CALL_RTT = "netsched_appgroup_call_rtt_seconds"
APPGROUP_CROSS_ZONE_CALLS = "netsched_appgroup_cross_zone_calls_ratio"
APPGROUP_CROSS_ZONE_BYTES = "netsched_appgroup_cross_zone_bytes_per_second"
APPGROUP_PEAK_LOAD = "netsched_appgroup_peak_load_ratio"
APPGROUP_ZONE_LOSS = "netsched_appgroup_zone_loss_ratio"
APPGROUP_SHORT_OF_ZONES = "netsched_appgroup_short_of_zones_ratio"
APPGROUP_DEGRADED_CALLS = "netsched_appgroup_degraded_calls_ratio"
