"""A real control plane on loopback, with RBAC, ServiceAccount tokens and a kubeconfig of its own."""

import itertools
import secrets
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from ipaddress import IPv4Network
from pathlib import Path

import yaml

from netsched.commands.render.crds import crds as definitions
from netsched.names import ROUTE_LABEL, STEER_LABEL
from netsched_lab import objects, web
from netsched_lab.api import Api, ApiError, Object
from netsched_lab.errors import LabError
from netsched_lab.kubelet import FIRST_POD_ADDRESS
from netsched_lab.programs import pinned
from netsched_lab.sandbox import Process, Sandbox, clean_environment, python_module
from netsched_lab.waiting import wait_for

# Not the node lifecycle controller: it would evict the pods of nodes that send no heartbeat.
_CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,job,cronjob,disruption,"
    "garbagecollector,namespace,serviceaccount,persistentvolume-binder"
)
WITHOUT_KUBELETS = (
    "--service-cluster-ip-range=127.1.0.0/16",
    "--endpoint-reconciler-type=none",
    "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount,StorageObjectInUseProtection",
)
_POD_OWNERS = ("CronJob", "Job", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")


class Cluster:
    """etcd and kube-apiserver. With `controllers`, also kube-controller-manager and the kubelet stand-in."""

    def __init__(
        self,
        sandbox: Sandbox,
        controllers: bool = True,
        crds: bool = True,
        subnet: IPv4Network | None = None,
        apiserver_args: Sequence[str] = WITHOUT_KUBELETS,
    ) -> None:
        self._sandbox = sandbox
        self._certificates = sandbox.new_path("certificates")
        self._port = sandbox.reserve.port()
        self._subnet = subnet or sandbox.reserve.subnet()
        self._address_numbers = itertools.cycle(range(1, FIRST_POD_ADDRESS))
        self.url = f"https://{sandbox.host}:{self._port}"
        self.ca_file = self._certificates / "apiserver.crt"
        self.token = secrets.token_hex(16)
        self.kubeconfig = self.write_kubeconfig(self.token)
        self.api = Api(self.kubeconfig)
        self.etcd = self._start_etcd()
        self.apiserver = self._start_apiserver(apiserver_args)
        if crds:
            self.install_crds()
        if controllers:
            self.controller_manager = self.start_controller_manager()
            self.start_kubelet()

    def install_crds(self) -> None:
        self.api.apply(definitions())
        wait_for(lambda: self._serves("AppGroup") and self._serves("NetworkTopology"), "the CRDs")

    def start_controller_manager(self, controllers: str = _CONTROLLERS) -> Process:
        command = [
            pinned("kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={controllers}",
            f"--root-ca-file={self.ca_file}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=2000",
            "--kube-api-burst=4000",
        ]
        return self._sandbox.start("kube-controller-manager", command)

    def start_kubelet(self) -> Process:
        command = python_module("netsched_lab.kubelet", self.kubeconfig, self._subnet)
        return self._sandbox.start("kubelet", command)

    def write_kubeconfig(self, token: str, url: str = "") -> Path:
        cluster = {"server": url or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        return self._sandbox.write("kubeconfig", yaml.safe_dump(config))

    def service_account_token(self, name: str, namespace: str) -> str:
        path = self.api.path("ServiceAccount", namespace, name, "token")
        return str(self.api.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])

    def new_address(self) -> str:
        """A loopback address that no pod has."""
        return str(self._subnet[next(self._address_numbers)])

    def kubectl(self, *args: object, stdin: str = "") -> str:
        return self.run(pinned("kubectl"), *args, stdin=stdin)

    def run(self, *command: object, stdin: str = "") -> str:
        """The output of a command that knows no cluster but this one. Failure raises its stderr."""
        words = [str(word) for word in command]
        done = subprocess.run(words, input=stdin, capture_output=True, text=True, env=self.environment())
        if done.returncode:
            raise LabError(f"{' '.join(words)} failed: {done.stderr.strip() or done.stdout.strip()}")
        return done.stdout

    def environment(self) -> dict[str, str]:
        cache = self._sandbox.directory / "cache"
        homes = {name: str(cache) for name in ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME")}
        return clean_environment() | homes | {"KUBECONFIG": str(self.kubeconfig), "KUBERC": "off"}

    def create_namespace(self, name: str, labels: dict[str, str] | None = None) -> None:
        self.api.apply([objects.namespace(name, labels)])

    def placement(self, namespace: str = "default") -> dict[str, list[str]]:
        """The nodes of the bound pods, by their `app` label."""
        nodes = defaultdict(list)
        for pod in self._live_pods(namespace):
            if node := pod["spec"].get("nodeName"):
                nodes[pod["metadata"].get("labels", {}).get("app", "")].append(node)
        return {app: sorted(names) for app, names in nodes.items()}

    def wait_bound(
        self, count: int, namespace: str = "default", timeout: float = 120
    ) -> dict[str, list[str]]:
        """The placement, once the namespace has just that many pods and all are bound."""

        def bound() -> bool:
            pods = self._live_pods(namespace)
            return len(pods) == count and all(pod["spec"].get("nodeName") for pod in pods)

        wait_for(bound, f"{count} bound pods in the namespace {namespace}", timeout)
        return self.placement(namespace)

    def clear_workloads(self, namespace: str | None = "default") -> None:
        """Delete the pods, and all that would make new ones, in one namespace or (None) in all."""

        def nothing_left() -> bool:
            return not sum(self.api.delete_all(kind, namespace) for kind in (*_POD_OWNERS, "Pod"))

        wait_for(nothing_left, "the workloads to go")

    def reset(self) -> None:
        """Empty the cluster for its next user. Namespaces stay, but not netsched's labels on them."""
        self.clear_workloads(None)
        for each in self.api.items("Service", selector="component!=apiserver"):
            self.api.delete("Service", each["metadata"]["name"], each["metadata"]["namespace"])
        for label in (STEER_LABEL, ROUTE_LABEL):
            for each in self.api.items("Namespace", selector=label):
                self.api.patch("Namespace", each["metadata"]["name"], {"metadata": {"labels": {label: None}}})
        for kind in (
            "Node",
            "AppGroup",
            "NetworkTopology",
            "PodDisruptionBudget",
            "Lease",
            "MutatingWebhookConfiguration",
        ):
            if self._serves(kind):
                self.api.delete_all(kind)

    def _live_pods(self, namespace: str) -> list[Object]:
        return [pod for pod in self.api.items("Pod", namespace) if "deletionTimestamp" not in pod["metadata"]]

    def _serves(self, kind: str) -> bool:
        try:
            self.api.request("GET", self.api.path(kind), limit=1)
        except ApiError:
            return False
        return True

    def _start_etcd(self) -> web.Server:
        address, peer = self._sandbox.free_address(), f"http://{self._sandbox.free_address()}"
        command = [
            pinned("etcd"),
            f"--data-dir={self._sandbox.new_path('etcd')}",
            f"--listen-client-urls=http://{address}",
            f"--advertise-client-urls=http://{address}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8000000000",
        ]
        # etcd 3.4 runs on Arm only when told that it may.
        env = {"ETCD_UNSUPPORTED_ARCH": "arm64"}
        process = self._sandbox.start("etcd", command, lambda: web.answers(f"http://{address}/health"), env)
        return web.Server(process, address)

    def _start_apiserver(self, args: Sequence[str]) -> Process:
        tokens = self._sandbox.write("tokens.csv", f"{self.token},admin,admin,system:masters\n")
        # The apiserver makes its serving key first; signing tokens with it spares the lab openssl.
        key = self._certificates / "apiserver.key"
        command = [
            pinned("kube-apiserver"),
            f"--etcd-servers={self.etcd.url}",
            f"--cert-dir={self._certificates}",
            f"--bind-address={self._sandbox.host}",
            f"--advertise-address={self._sandbox.host}",
            f"--secure-port={self._port}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--delete-collection-workers=8",
            *args,
        ]
        return self._sandbox.start("kube-apiserver", command, self._apiserver_ready)

    def _apiserver_ready(self) -> bool:
        try:
            self.api.request("GET", "/readyz")
            self.api.request("GET", "/api/v1/namespaces/default")
        except ApiError:
            return False
        return True
