"""One shop's traffic as each source would count it, traps included, for a real Prometheus to scrape."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Calls a second and bytes a call, by traffic. The true graph.
CALLS = {
    ("web", "catalog"): (400, 3000),
    ("web", "cart"): (300, 2000),
    ("cart", "redis"): (220, 1500),
    ("checkout", "cart"): (160, 1200),
    ("web", "checkout"): (110, 1000),
    ("checkout", "payment"): (80, 900),
}
# Only some ends report these, so that neither adding up the reporters nor choosing one ranks them rightly.
NO_SIDECAR = {"redis"}
SCRAPED = ("web", "catalog", "cart", "checkout", "payment")


def istio(calls=CALLS):
    def series(caller, callee, reporter, home="shop", away="shop"):
        return {
            "reporter": reporter,
            "source_workload": caller,
            "source_workload_namespace": home,
            "destination_workload": callee,
            "destination_workload_namespace": away,
        }

    for (caller, callee), (rate, size) in calls.items():
        for reporter in ("source",) if callee in NO_SIDECAR else ("source", "destination"):
            labels = series(caller, callee, reporter)
            if callee == "redis":
                yield "istio_tcp_sent_bytes_total", labels, 0.75 * rate * size
                yield "istio_tcp_received_bytes_total", labels, 0.25 * rate * size
                continue
            yield "istio_requests_total", labels | {"response_code": "200"}, 0.9 * rate
            yield "istio_requests_total", labels | {"response_code": "503"}, 0.1 * rate
            yield "istio_request_bytes_sum", labels, 0.25 * rate * size
            yield "istio_response_bytes_sum", labels, 0.75 * rate * size
    yield "istio_requests_total", series("unknown", "web", "destination", home="unknown"), 100
    yield "istio_requests_total", series("payment", "unknown", "source", away="unknown"), 20
    yield "istio_requests_total", series("checkout", "ledger", "source", away="finance"), 25
    yield "istio_requests_total", series("payment", "web", "source", "staging", "staging"), 5000
    for callee in SCRAPED:
        yield "istio_requests_total", series("prometheus-k8s", callee, "destination"), 1


def ambient():
    for (caller, callee), (rate, size) in CALLS.items():
        for name, labels, value in istio({(caller, "redis"): (rate, size)}):
            if "tcp" in name:
                for reporter in ("source", "destination"):
                    yield name, labels | {"destination_workload": callee, "reporter": reporter}, value


def linkerd():
    for (caller, callee), (rate, size) in CALLS.items():
        target = {
            "dst_statefulset" if callee == "redis" else "dst_deployment": callee,
            "dst_namespace": "shop",
        }
        for pod in ("a", "b"):
            own = {
                "namespace": "shop",
                "deployment": caller,
                "pod": f"{caller}-{pod}",
                "direction": "outbound",
            }
            if callee != "redis":
                yield "request_total", own | target, rate / 2
            for name, share in (("tcp_write_bytes_total", 0.25), ("tcp_read_bytes_total", 0.75)):
                yield name, own | target | {"peer": "dst"}, share * rate * size / 2
                yield name, own | {"peer": "src", "target_addr": callee}, share * rate * size / 2
        yield (
            "request_total",
            {"namespace": "shop", "deployment": callee, "direction": "inbound", "client_id": caller},
            rate,
        )
    outside = {"namespace": "shop", "deployment": "payment", "direction": "outbound", "authority": "bank"}
    yield "request_total", outside, 20


def hubble(http=True):
    def series(caller, callee):
        ends = {"source": caller, "destination": callee}
        return {
            f"{end}_{key}": value
            for end, name in ends.items()
            for key, value in (("workload", name), ("namespace", "shop"))
        }

    for (caller, callee), (rate, _) in CALLS.items():
        flows = {"verdict": "FORWARDED", "protocol": "TCP"}
        yield "hubble_flows_processed_total", series(caller, callee) | flows, 0.3 * rate
        yield "hubble_flows_processed_total", series(callee, caller) | flows, 0.2 * rate
        if http and callee != "redis":
            # Each agent names the workload on its own node, and only the pod of the other.
            remote = {"destination_workload": "", "destination_pod": f"{callee}-7d9c8b6f5-x2k4q"}
            yield "hubble_http_requests_total", series(caller, callee) | remote | {"reporter": "client"}, rate
            if callee != "catalog":
                yield "hubble_http_requests_total", series(caller, callee) | {"reporter": "server"}, rate
    yield "hubble_flows_processed_total", series("web", "payment") | {"verdict": "DROPPED"}, 500
    yield "hubble_flows_processed_total", series("web", "") | {"verdict": "FORWARDED"}, 10


def beyla(prefix="beyla", directions=True):
    def series(source, target, direction):
        labels = {"direction": direction} if directions else {}
        for end, (name, kind) in (("src", source), ("dst", target)):
            labels |= {
                f"k8s_{end}_owner_name": name,
                f"k8s_{end}_owner_type": kind,
                f"k8s_{end}_namespace": "shop",
            }
        return labels

    name = f"{prefix}_network_flow_bytes_total"
    for (caller, callee), (rate, size) in CALLS.items():
        client, pods = (caller, "Deployment"), (callee, "Deployment")
        front = ("cart-svc" if callee == "cart" else callee, "Service")
        # The caller's node sees the Service and the pod. The callee's, if it is another, sees the pod again.
        seen = [("node-1", front), ("node-1", pods)] + [("node-2", pods)] * (callee != "catalog")
        for node, server in seen:
            yield name, series(client, server, "request") | {"instance": node}, 0.25 * rate * size
            yield name, series(server, client, "response") | {"instance": node}, 0.75 * rate * size
    yield name, series(("web", "Deployment"), ("fluent-bit", "DaemonSet"), "request"), 5e6
    yield name, {"k8s_src_owner_name": "payment", "k8s_src_namespace": "shop"}, 1e4


def otel():
    name = "traces_service_graph_request_total"
    for (caller, callee), (rate, _) in CALLS.items():
        yield (
            name,
            {"client": caller, "server": callee, "connection_type": "database" * (callee == "redis")},
            rate,
        )
    yield name, {"client": "user", "server": "web", "connection_type": "virtual_node"}, 100
    yield name, {"client": "payment", "server": "bank.example", "connection_type": "virtual_node"}, 20
    for callee in SCRAPED:
        yield name, {"client": "uptime", "server": callee}, 0.5


def flow(caller, callee, zones, size, connections=0.0, service=None):
    """An end is NAME in the shop, or NAMESPACE/NAME."""
    labels = {"destination_service": callee.rpartition("/")[2] if service is None else service}
    for side, end, zone in zip(("source", "destination"), (caller, callee), zones, strict=True):
        namespace, _, name = end.rpartition("/")
        labels |= {f"{side}_namespace": namespace or "shop", f"{side}_workload": name, f"{side}_zone": zone}
    yield "netsched_flow_bytes_total", labels, size
    yield "netsched_flow_connections_total", labels, connections


def flows():
    for (caller, callee), (rate, size) in CALLS.items():
        for zones, share in (("aa", 0.25), ("ab", 0.75)):
            yield from flow(caller, callee, zones, share * rate * size)


def visited():
    """Callers from elsewhere, and a connection that is older than the agent."""
    yield from flow("web", "cart", "ab", 1e5, 100)
    yield from flow("web", "cart", "ab", 3e5, service="cart-read")
    for caller in (
        "edge/web",
        "edge/backup",
        "(unknown)/(unknown)",
        "(node)/(node)",
        "monitoring/prometheus",
    ):
        yield from flow(caller, "web", "aa", 1e5, 100)
    yield from flow("web", "kube-system/coredns", "ab", 1e3, 10)
    yield "netsched_flow_uncounted_connections", next(flow("cart", "db", "ab", 0))[1], 1e-3
    labels = {"source_namespace": "shop", "source_workload": "cart", "address": "192.0.2.1:5432"}
    yield "netsched_flow_outside_bytes_total", labels, 100


def coroot():
    def container(name):
        return f"/k8s/shop/{name}-{'0' if name == 'redis' else '7d9c8b6f5-x2k4q'}/main"

    addresses = {callee: f"10.1.0.{at}:80" for at, (_, callee) in enumerate(CALLS)}
    for name, address in addresses.items():
        for listening in (address, "127.0.0.1:9000"):
            yield (
                "container_net_tcp_listen_info",
                {"container_id": container(name), "listen_addr": listening},
                1,
            )
    for (caller, callee), (rate, size) in CALLS.items():
        for address in (addresses[callee], "127.0.0.1:9000", "192.0.2.1:443"):
            labels = {"container_id": container(caller), "actual_destination": address}
            yield "container_net_tcp_bytes_sent_total", labels, 0.25 * rate * size
            yield "container_net_tcp_bytes_received_total", labels, 0.75 * rate * size


def caretta():
    def series(caller, callee, kind, role, namespace="shop"):
        client = {"client_name": caller, "client_namespace": "shop", "client_kind": "Deployment"}
        return client | {
            "server_name": callee,
            "server_namespace": namespace,
            "server_kind": kind,
            "role": role,
        }

    for (caller, callee), (rate, size) in CALLS.items():
        yield "caretta_links_observed", series(caller, callee, "Service", "1"), 0.25 * rate * size
        yield "caretta_links_observed", series(caller, callee, "Deployment", "2"), 0.75 * rate * size
    yield "caretta_links_observed", series("payment", "bank.example", "external", "1", "external"), 1e4


def retina():
    def series(source, destination, direction):
        labels = {"direction": direction}
        for side, name in (("source", source), ("destination", destination)):
            labels |= {f"{side}_namespace": "shop", f"{side}_workload_kind": "ReplicaSet"}
            labels[f"{side}_workload_name"] = f"{name}-7d9c8b6f5"
        return labels

    name = "networkobservability_adv_forward_bytes"
    for (caller, callee), (rate, size) in CALLS.items():
        for direction in ("EGRESS", "INGRESS"):
            yield name, series(caller, callee, direction), 0.25 * rate * size
            yield name, series(callee, caller, direction), 0.75 * rate * size


def unmeshed():
    """Callees that Istio knows only by their Service."""
    yield from istio({("web", "cart"): (10, 100)})
    for service, host in (("db", "db.shop.svc.cluster.local"), ("api.bank.example", "api.bank.example")):
        labels = {
            "reporter": "source",
            "source_workload": "cart",
            "source_workload_namespace": "shop",
            "destination_workload": "unknown",
            "destination_workload_namespace": "unknown",
            "destination_service": host,
            "destination_service_name": service,
            "destination_service_namespace": "shop",
        }
        yield "istio_requests_total", labels, 400


def rollouts():
    """Linkerd names the ReplicaSets of an Argo Rollout: here a stable one and a canary."""
    own = {"direction": "outbound", "namespace": "argo", "dst_namespace": "argo"}
    for replica_set, rate in (("api-6d5f8b7c9d", 90), ("api-79c4d8f5b", 10)):
        yield "request_total", own | {"deployment": "web", "dst_replicaset": replica_set}, rate
        yield "request_total", own | {"replicaset": replica_set, "dst_statefulset": "db"}, rate
    yield "request_total", own | {"k8s_job": "report", "dst_statefulset": "db"}, 5


def twice(series):
    return [
        (name, labels | {"prometheus_replica": half}, rate) for name, labels, rate in series for half in "ab"
    ]


JOBS = {
    "flows": twice(flows()),
    "visited": list(visited()),
    "coroot": list(coroot()),
    "caretta": list(caretta()),
    "retina": list(retina()),
    "istio": list(istio()),
    "istio-pair": twice(istio()),
    "istio-bulk": list(istio({("web", "catalog"): (1000, 200), ("backup", "store"): (2, 50e6)})),
    "istio-names": list(istio({("web", "alloy"): (1, 10), ("datadog-billing", "db"): (900, 10)})),
    "unmeshed": list(unmeshed()),
    "rollouts": list(rollouts()),
    "ambient": list(ambient()),
    "linkerd": list(linkerd()),
    "hubble": list(hubble()),
    "hubble-flows": list(hubble(http=False)),
    "hubble-bare": [("hubble_flows_processed_total", {"verdict": "FORWARDED"}, 100)],
    "beyla": list(beyla()),
    "obi": list(beyla("obi", directions=False)),
    "otel": list(otel()),
    "own": [("rpc_total", {"from": a, "to": b}, rate) for (a, b), (rate, _) in CALLS.items()],
}


class Counters(BaseHTTPRequestHandler):
    """/JOB serves that job's counters. They carry their own time, so a slow scrape bends no rate."""

    def do_GET(self):
        now = time.time()
        lines = [
            f"{name}{{{','.join(f'{key}={json.dumps(value)}' for key, value in labels.items())}}} "
            f"{rate * (at - self.server.began)} {at * 1000:.0f}\n"
            for name, labels, rate in JOBS[self.path[1:]]
            for at in (now - ago for ago in range(self.server.past_seconds, -1, -1))
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("".join(lines).encode())

    def log_message(self, *_):
        pass


def counter_server():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Counters)
    # A scrape also brings the samples of the seconds before it, so that nobody has to wait for them.
    server.began, server.past_seconds = time.time() - 3600, 7
    return server
