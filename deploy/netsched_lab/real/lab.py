"""A lab with real nodes, on which the chart is installed as docs/install.md says."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from netsched.cluster.api.kube import Kube
from netsched.names import ZONE_LABEL
from netsched_alerts import names
from netsched_lab import monitoring, web
from netsched_lab.api import Object
from netsched_lab.cluster import Cluster
from netsched_lab.errors import LabError
from netsched_lab.lab import Lab, quick_rules
from netsched_lab.mesh import NAMESPACE, QUICK
from netsched_lab.netns.wire import Wire, run, wait_until_it_logs
from netsched_lab.network import Network
from netsched_lab.programs import installed, pinned, require
from netsched_lab.real import cgroups, images
from netsched_lab.real.isolation import Isolation
from netsched_lab.real.node import GATEWAY, Node, kube_proxy
from netsched_lab.sandbox import Sandbox
from netsched_lab.waiting import wait_for

SYSTEM_PROGRAMS = (
    "buildah",
    "containerd",
    "ctr",
    "debootstrap",
    "ip",
    "nft",
    "nsenter",
    "setpriv",
    "unshare",
)
SHOP_SERVICE = Path(__file__).with_name("service.py")
# `lab.install(FLOWS)` runs the flow agents too.
FLOWS = {"flows": {"enabled": True}}
# As the README installs it.
ROUTES = FLOWS | {"routes": {"enabled": True}}
_FETCHED = (
    "etcd",
    "kube-apiserver",
    "kubectl",
    "prometheus",
    "helm",
    "kubelet",
    "runc",
    "cni-plugins",
    "coredns",
)
_SERVICES = "10.96.0.0/16"
_APISERVER = (
    f"--service-cluster-ip-range={_SERVICES}",
    "--kubelet-preferred-address-types=InternalIP",
    "--allow-privileged",
    # Which puts `localhost` in its certificate, for those who come from outside the lab's network.
    "--bind-address=0.0.0.0",
)
_COREFILE = """
cluster.local {{
    bind {address}
    kubernetes cluster.local {{
        kubeconfig "{kubeconfig}" lab
    }}
}}
"""
# The frontend's response times, labelled as Beyla would. A benchmark's windows are short.
_SHOP_JOB = """
job_name: shop
scrape_interval: 2s
kubernetes_sd_configs: [{role: pod, selectors: [{role: pod, label: app=frontend}]}]
relabel_configs:
  - {source_labels: [__meta_kubernetes_pod_phase], regex: Running, action: keep}
  - {source_labels: [__meta_kubernetes_pod_ip], target_label: __address__, replacement: "$1:8080"}
  - {source_labels: [__meta_kubernetes_namespace], target_label: k8s_namespace_name}
  - {source_labels: [__meta_kubernetes_pod_label_app], target_label: k8s_owner_name}
"""
# On a busy machine a flow agent may take over a second to answer.
_QUICK_FLOWS = """
- {source_labels: [job], regex: netsched-flows, target_label: __scrape_interval__, replacement: 2s}
- {source_labels: [job], regex: netsched-flows, target_label: __scrape_timeout__, replacement: 2s}
"""
# Minutes of a real cluster, in seconds. The quick rules give new figures every two.
_QUICK_VALUES = {
    "exporter": {"extraArgs": QUICK},
    "controller": {"extraArgs": ["--refresh-interval=2s", "--mirror-interval=2s"]},
    "scorer": {"extraArgs": ["--refresh-interval=2s"]},
}


def prepare() -> str:
    """Fetch the programs and build the images, unless the cache has them. It gives netsched's image."""
    if os.geteuid():
        raise LabError("real nodes need root, for their namespaces and cgroups; the plain demo needs none")
    require(*SYSTEM_PROGRAMS)
    source = images.checkout()
    for program in _FETCHED:
        pinned(program)
    images.pause()
    images.kube_scheduler()
    images.script("shop", SHOP_SERVICE)
    return images.netsched(source)


class RealLab(Lab):
    """Ready nodes, the default scheduler, CoreDNS and Prometheus, but no netsched until `install`.

    While it is open, the calling thread is on the lab's network: it reaches every pod and Service,
    and nothing outside. With `quick=False` rules, scrapes and servers keep their default pace,
    which takes far less of the cores; `quick_flows` then hastens only the flow agents' scrapes.
    `sources` are other checkouts that `install` will be given.
    """

    def __init__(
        self,
        network: Network,
        quick: bool = True,
        quick_flows: bool = False,
        apiserver_args: Sequence[str] = (),
        sources: Sequence[Path] = (),
    ) -> None:
        self._images = {images.checkout(): prepare()} | {
            source: images.netsched(source) for source in sources
        }
        self._quick, self._quick_flows = quick, quick or quick_flows
        with ExitStack() as stack:
            self.isolation = stack.enter_context(Isolation())
            stack.callback(web.forget_connections)
            self.sandbox = stack.enter_context(Sandbox(GATEWAY))
            routes = ("link set lo up", f"address add {GATEWAY}/32 dev lo", f"route add {_SERVICES} dev lo")
            run([installed("ip"), "-batch", "-"], "\n".join(routes))
            self.wire = Wire(self.sandbox, network, rootless=False)
            self.cluster = Cluster(self.sandbox, False, False, apiserver_args=[*_APISERVER, *apiserver_args])
            self.api = self.cluster.api
            self._start_nodes()
            self._stack = stack.pop_all()

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def install(
        self,
        values: Mapping[str, Any] | None = None,
        source: Path | None = None,
        wait: bool = True,
        flags: Sequence[str] = (),
    ) -> None:
        """`helm upgrade --install` of this checkout's chart and image, or of one of `sources`."""
        source = source or images.checkout()
        image = self._images[source]
        repository, _, tag = image.partition(":")
        own = {"image": {"repository": repository, "tag": tag}, "prometheus": {"url": self.prometheus.url}}
        layers = (own, _QUICK_VALUES if self._quick else {}, values or {})
        files = [f"--values={self.sandbox.write('values.json', json.dumps(layer))}" for layer in layers]
        level = "privileged" if (values or {}).get("flows", {}).get("enabled") else "restricted"
        self.cluster.create_namespace(NAMESPACE, {"pod-security.kubernetes.io/enforce": level})
        self.helm("upgrade", "--install", "netsched", source / "deploy/helm/netsched", *files, *flags)
        if wait:
            self.wait_rolled_out(NAMESPACE)

    def replace_prometheus(self) -> None:
        """By an empty one without `quick_flows`. The next `install` points netsched at it."""
        self.prometheus.process.kill()
        self._start_prometheus(quick_flows=False)

    def helm(self, *args: object) -> str:
        return self.cluster.run(pinned("helm"), f"--namespace={NAMESPACE}", *args)

    def wait_rolled_out(self, namespace: str = "default", timeout: float = 300) -> None:
        """Wait until every Deployment and DaemonSet there has only new, ready pods."""

        def behind() -> list[str]:
            owners = [*self.api.items("Deployment", namespace), *self.api.items("DaemonSet", namespace)]
            return [owner["metadata"]["name"] for owner in owners if not _rolled_out(owner)]

        try:
            wait_for(lambda: not behind(), f"the rollouts in the namespace {namespace}", timeout, every=0.25)
        except LabError as error:
            pods = self.cluster.kubectl("get", "pods", "-o", "wide", "-n", namespace)
            warnings = self.cluster.kubectl("events", "--types=Warning", "-n", namespace)
            raise LabError(f"{error}:\n{pods}{warnings[-3000:]}") from None

    def wait_measured(self) -> None:
        """Wait until Prometheus has the RTT of every link."""
        size = len(self.nodes)
        links = f"count({names.LINK_RTT}) == {size * (size - 1)}"
        wait_for(lambda: self.prometheus.value(links), "every link's round-trip time", 400, every=0.5)

    def leader(self, component: str) -> Object:
        """The pod of the scheduler or the webhook that holds its Lease."""

        def holder() -> Object | None:
            lease = self.api.get("Lease", f"netsched-{component}", NAMESPACE)
            name = lease and lease["spec"].get("holderIdentity", "").partition("_")[0].partition(":")[0]
            pods = self.api.items("Pod", NAMESPACE) if name else ()
            return next(
                (pod for pod in pods if name in (pod["metadata"]["name"], pod["status"].get("podIP"))), None
            )

        return wait_for(holder, f"a leading {component}")

    def signal(self, pod: Object, signal: str) -> None:
        """Send it to each of a pod's containers, as in `signal(pod, "KILL")`."""
        for container in pod["status"]["containerStatuses"]:
            task = container["containerID"].rpartition("/")[2]
            command = (installed("ctr"), "--namespace=k8s.io", "tasks", "kill", f"--signal=SIG{signal}", task)
            self.nodes[pod["spec"]["nodeName"]].run(*command)

    def scorer(self) -> web.Address:
        """The metrics of the scorer beside the leading kube-scheduler."""
        return web.Address(f"{self.leader('scheduler')['status']['podIP']}:9763")

    def webhook(self) -> web.Address:
        """The leader's metrics."""
        return web.Address(f"{self.leader('webhook')['status']['podIP']}:9765")

    def ask_scorer(self, path: str) -> bytes:
        """Through the apiserver, as no pod may."""
        pod = self.leader("scheduler")["metadata"]["name"]
        return Kube.connect(self.cluster.kubeconfig).forward(NAMESPACE, pod, 9763, path)

    def wait_steering(self, scorer: web.Pages, group: str) -> None:
        wait_for(lambda: b"weight" in self.ask_scorer(f"/graph/{group}"), "the scorer to know it")
        wait_for(lambda: not scorer.metric(names.SCORER_NEUTRAL), "the scorer to have a snapshot")

    def _start_nodes(self) -> None:
        kubeconfig = self.cluster.kubeconfig
        manager = self.cluster.start_controller_manager("*")
        cgroup = cgroups.for_lab(self.sandbox)
        # Half of busy cores are the control plane's. With its terminal's share, its Leases would lapse.
        self._control_plane = cgroup.child("control-plane")
        for each in (cgroup, self._control_plane):
            each.weigh_as(len(self.wire.addresses))
        self.nodes = {
            name: Node(self.sandbox, self.wire, cgroup, name, kubeconfig) for name in self.wire.addresses
        }
        # It takes the control plane and the lab's owner to Services, as if they were on the first node.
        proxy = self.sandbox.start("kube-proxy", kube_proxy(next(iter(self.nodes)), kubeconfig))
        corefile = self.sandbox.write("Corefile", _COREFILE.format(address=GATEWAY, kubeconfig=kubeconfig))
        dns = self.sandbox.start("coredns", [pinned("coredns"), f"-conf={corefile}"])
        scheduler = self.start_scheduler(wait=False)
        programs = (self.cluster.etcd.process, self.cluster.apiserver, manager, scheduler, proxy, dns)
        self._control_plane.add(each.pid for each in programs)
        self._start_prometheus(self._quick_flows)
        wait_for(self._nodes_ready, "the nodes to be Ready", 300, every=0.25)
        self._label_zones()
        # A flow agent could not read two minutes' worth of closed connections at each quick scrape.
        for node in self.nodes.values() if self._quick_flows else ():
            node.run("sh", "-c", "echo 2 > /proc/sys/net/netfilter/nf_conntrack_tcp_timeout_time_wait")

    def _label_zones(self) -> None:
        """kube-proxy 1.34 now and then misses a label that is there when it starts, but never a change."""
        for name, node in self.nodes.items():
            wait_until_it_logs(node.proxy, '"Caches are synced" controller="node config"')
            if zone := self.wire.network.zones[name]:
                self.cluster.kubectl("label", "node", name, f"{ZONE_LABEL}={zone}")

    def _nodes_ready(self) -> bool:
        for node in self.nodes.values():
            for process in (node.containerd, node.kubelet, node.proxy):
                process.wait_ready()  # which raises the log of one that has died
        return sum(not node["spec"].get("taints") for node in self.api.items("Node")) == len(self.nodes)

    def _start_prometheus(self, quick_flows: bool) -> None:
        source = images.checkout()
        config = yaml.safe_load((source / "deploy/examples/scrape-config.yaml").read_text())
        config["scrape_configs"].append(yaml.safe_load(_SHOP_JOB))
        for job in config["scrape_configs"] if self._quick else ():
            job["scrape_interval"] = "1s"
        for job in config["scrape_configs"] if quick_flows else ():
            job["relabel_configs"] += yaml.safe_load(_QUICK_FLOWS)
        for job in config["scrape_configs"]:
            job["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(self.cluster.kubeconfig)
        rules = quick_rules() if self._quick else (source / "alerts/rules.yaml").read_text()
        self.prometheus = monitoring.start_prometheus(
            self.sandbox, rules, "1s" if self._quick else "30s", config
        )
        self._control_plane.add([self.prometheus.process.pid])


def _rolled_out(owner: Object) -> bool:
    status = owner["status"]
    if owner["kind"] == "DaemonSet":
        wanted, counts = status["desiredNumberScheduled"], ["updatedNumberScheduled", "numberReady"]
    else:
        wanted, counts = owner["spec"]["replicas"], ["replicas", "updatedReplicas", "readyReplicas"]
    current = status.get("observedGeneration") == owner["metadata"]["generation"]
    return current and all(status.get(count, 0) == wanted for count in counts)
