"""One node: namespaces and cgroups of its own, with containerd, a kubelet and kube-proxy in them."""

import json
import os
import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ipaddress import IPv4Interface
from pathlib import Path

from netsched_lab.netns.wire import MAC, SUBNET, Wire, run, wait_until_it_logs
from netsched_lab.programs import installed, pinned
from netsched_lab.real import images
from netsched_lab.real.cgroups import Cgroup
from netsched_lab.sandbox import Process, Sandbox
from netsched_lab.waiting import wait_for

# The control plane's address. Its link to each node bypasses the emulated wire.
GATEWAY = "10.0.0.1"
_CORES = 2
_RUNTIME = "/run/containerd/containerd.sock"

# The lab may lack CAP_SYS_RESOURCE, so nothing here lowers an OOM score or raises a limit.
_CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = {pause}
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{bin_dir = {plugins}, conf_dir = {networks}}}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{BinaryName = {runc}}}
"""


class Node:
    """`kubelet.kill()` and `kubelet.restart()` leave its pods running. `power_off()` ends all of it."""

    def __init__(self, sandbox: Sandbox, wire: Wire, cgroups: Cgroup, name: str, kubeconfig: Path) -> None:
        self.name = name
        self.address = wire.addresses[name]
        self._sandbox = sandbox
        self._pods = IPv4Interface(f"{self.address}/24").network
        self._boot(cgroups.child(name))
        self._connect(wire)
        self.containerd = self._start_containerd()
        self.kubelet = self._start_kubelet(kubeconfig)
        self.proxy = self._start("kube-proxy", kube_proxy(name, kubeconfig))

    def run(self, *command: object) -> str:
        """The output of a command of this machine's, run on the node."""
        return run([*self._entering(), *map(str, command)])

    def pod_addresses(self) -> set[str]:
        """Those that the CNI plugin has given out. A deleted pod keeps its own until it has ended."""
        return {file.name for file in (self._root / "var/lib/cni/networks/lab").glob("10.*")}

    def endpoints(self, namespace: str, port: int) -> set[str]:
        """The pods of a namespace, with that port, to which kube-proxy now sends this node's calls."""
        rules = run([installed("nsenter"), f"--target={self._pid}", "--net", "nft", "list", "ruleset"])
        return set(re.findall(rf"goto endpoint-\w+-{re.escape(namespace)}/\S+__([\d.]+)/{port}\b", rules))

    @contextmanager
    def kubelet_paused(self) -> Iterator[None]:
        """The kubelet is a child of nsenter, which stops when it does, and wakes it when woken."""
        pid = self.kubelet.pid
        os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGSTOP)
        try:
            wait_for(lambda: "State:\tT" in _status(pid), "the kubelet to stop")
            yield
        finally:
            self.kubelet.thaw()

    def power_off(self) -> None:
        self._first.kill()

    def _boot(self, cgroup: Cgroup) -> None:
        namespaces = ("--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid", "--mount-proc")
        boot = ["sh", Path(__file__).with_name("boot.sh"), self.name, *filter(None, cgroup.folders)]
        command = [*cgroup.joining(), installed("unshare"), *namespaces, "--fork", "--kill-child", *boot]
        self._first = self._sandbox.start(self.name, command)
        wait_until_it_logs(self._first, "booted\n")
        procs = next(iter(cgroup.folders.values())) / "cgroup.procs"
        pids = [int(pid) for pid in procs.read_text().split()]
        self._pid = next(pid for pid in pids if f"PPid:\t{self._first.pid}\n" in _status(pid))
        self._root = Path(f"/proc/{self._pid}/root")
        self._system = cgroup.child("system")
        self._system.add(pids)
        cgroup.delegate()

    def _connect(self, wire: Wire) -> None:
        wire.plug_in(self.name, self._pid)
        link = f"to-{self.address}"
        commands = (
            f"link add {link} address {MAC} type veth peer name control address {MAC} netns {self._pid}",
            f"link set {link} arp off up",
            f"route add {self._pods} dev {link} src {GATEWAY}",
        )
        run([installed("ip"), "-batch", "-"], "\n".join(commands))
        wire.ip(
            self._pid,
            "link set control arp off up",
            f"route add {GATEWAY} dev control src {self.address}",
            f"route add default dev control src {self.address}",
            # Packets for a pod that is gone must not circle between the node and the router.
            f"route add unreachable {self._pods}",
        )

    def _start_containerd(self) -> Process:
        images.fill(self._root / "var/lib/containerd")
        ipam = {"type": "host-local", "subnet": str(self._pods), "routes": [{"dst": "0.0.0.0/0"}]}
        network = {"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": ipam}]}
        networks = self._sandbox.new_directory(f"cni-{self.name}")
        (networks / "lab.conflist").write_text(json.dumps(network))
        values = {
            "pause": images.pause(),
            "plugins": pinned("cni-plugins"),
            "networks": networks,
            "runc": pinned("runc"),
        }
        config = _CONTAINERD.format_map({name: json.dumps(str(value)) for name, value in values.items()})
        file = self._sandbox.write(f"containerd-{self.name}.toml", config)
        containerd = self._start("containerd", [installed("containerd"), f"--config={file}"])
        wait_until_it_logs(containerd, "successfully booted")
        return containerd

    def _start_kubelet(self, kubeconfig: Path) -> Process:
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            # Only the lab's own namespaces have a route to it.
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": f"unix://{_RUNTIME}",
            "cgroupDriver": "cgroupfs",
            "failCgroupV1": False,
            "failSwapOn": False,
            "clusterDNS": [GATEWAY],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            "makeIPTablesUtilChains": False,
            "oomScoreAdj": 0,
            "maxOpenFiles": 1024 * 16,
            # The disk and the memory are the machine's, and the images are the cache's.
            "evictionHard": dict.fromkeys(
                ("memory.available", "nodefs.available", "imagefs.available"), "0%"
            ),
            "imageGCHighThresholdPercent": 100,
            # So that the schedulers see the same nodes on any machine.
            "systemReserved": {"cpu": str(max((os.cpu_count() or 0) - _CORES, 0))},
        }
        command = [
            pinned("kubelet"),
            f"--config={self._sandbox.write(f'kubelet-{self.name}.json', json.dumps(config))}",
            f"--kubeconfig={kubeconfig}",
            f"--node-ip={self.address}",
        ]
        return self._start("kubelet", command)

    def _start(self, name: str, command: Sequence[object]) -> Process:
        env = {"TMPDIR": "/run", "XDG_RUNTIME_DIR": "/run"}
        return self._sandbox.start(f"{name}-{self.name}", [*self._entering(), *command], env=env)

    def _entering(self) -> list[str]:
        # nsenter stays as the command's parent, and is what a Process kills.
        nsenter = [installed("nsenter"), f"--target={self._pid}", "--all"]
        return [*self._system.joining(), *nsenter, installed("setpriv"), "--pdeathsig=KILL"]


def kube_proxy(node: str, kubeconfig: Path) -> list[str]:
    return [
        pinned("kube-proxy"),
        f"--kubeconfig={kubeconfig}",
        f"--hostname-override={node}",
        f"--cluster-cidr={SUBNET}",
        "--proxy-mode=nftables",
        "--oom-score-adj=0",
        # The size of the conntrack table is the whole machine's.
        "--conntrack-max-per-core=0",
    ]


def _status(pid: int) -> str:
    return Path(f"/proc/{pid}/status").read_text()
