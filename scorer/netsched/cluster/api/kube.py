"""The one module that knows the kubernetes client.

It uses the client for configuration, credentials and transport, and leaves JSON undecoded: the client's
own models cost several times the CPU and memory. The import is late because it is slow.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from netsched.cluster.api.tls import verify_as_go_does
from netsched.errors import InputError, SourceError
from netsched.names import API_VERSION

Json = dict[str, Any]
Query = Mapping[str, str | int]

TIMEOUT = 15.0
PAGE_SIZE = 500
CONFLICT = 409
_UPDATE_ATTEMPTS = 5


class Resource(NamedTuple):
    kind: str
    api_version: str
    plural: str
    namespaced: bool = True

    def path(self, name: str = "", namespace: str = "") -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}" + (f"/{name}" if name else "")


PODS = Resource("Pod", "v1", "pods")
NODES = Resource("Node", "v1", "nodes", namespaced=False)
DEPLOYMENTS = Resource("Deployment", "apps/v1", "deployments")
STATEFULSETS = Resource("StatefulSet", "apps/v1", "statefulsets")
REPLICASETS = Resource("ReplicaSet", "apps/v1", "replicasets")
JOBS = Resource("Job", "batch/v1", "jobs")
JOBSETS = Resource("JobSet", "jobset.x-k8s.io/v1alpha2", "jobsets")
ROLLOUTS = Resource("Rollout", "argoproj.io/v1alpha1", "rollouts")
SERVICES = Resource("Service", "v1", "services")
ENDPOINT_SLICES = Resource("EndpointSlice", "discovery.k8s.io/v1", "endpointslices")
NAMESPACES = Resource("Namespace", "v1", "namespaces", namespaced=False)
CLAIMS = Resource("PersistentVolumeClaim", "v1", "persistentvolumeclaims")
VOLUMES = Resource("PersistentVolume", "v1", "persistentvolumes", namespaced=False)
STORAGE_CLASSES = Resource("StorageClass", "storage.k8s.io/v1", "storageclasses", namespaced=False)
CSI_NODES = Resource("CSINode", "storage.k8s.io/v1", "csinodes", namespaced=False)
BUDGETS = Resource("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")
AUTOSCALERS = Resource("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers")
EVENTS = Resource("Event", "events.k8s.io/v1", "events")
LEASES = Resource("Lease", "coordination.k8s.io/v1", "leases")
WEBHOOKS = Resource(
    "MutatingWebhookConfiguration",
    "admissionregistration.k8s.io/v1",
    "mutatingwebhookconfigurations",
    namespaced=False,
)
APPGROUPS = Resource("AppGroup", API_VERSION, "appgroups", namespaced=False)
TOPOLOGIES = Resource("NetworkTopology", API_VERSION, "networktopologies", namespaced=False)


class _ListMeta(msgspec.Struct):
    version: str = msgspec.field(default="", name="resourceVersion")
    token: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class Kube:
    """A connection to one apiserver. Failures are `SourceError`s that carry the HTTP status."""

    def __init__(self, client: Any, before_write: Callable[[], object] = lambda: None) -> None:
        self._client, self._before_write = client, before_write
        self.host: str = client.configuration.host

    @classmethod
    def connect(cls, kubeconfig: Path | str | None = None, context: str | None = None) -> Self:
        """Use the given file, else the pod's ServiceAccount, else what kubectl would use."""
        from kubernetes import client, config

        settings = client.Configuration()
        named = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
        in_cluster = not named and not context and "KUBERNETES_SERVICE_HOST" in os.environ
        source = "the pod's ServiceAccount" if in_cluster else f"kubeconfig {named or '~/.kube/config'}"
        try:
            if in_cluster:
                config.load_incluster_config(settings)
            elif not named or any(Path(each).expanduser().exists() for each in named.split(os.pathsep)):
                config.load_kube_config(named or None, context, settings, persist_config=False)
            else:
                raise FileNotFoundError("there is no such file")
        except Exception as error:
            # A parser's message quotes the file, which holds credentials.
            known = isinstance(error, config.ConfigException | OSError)
            raise InputError(f"cannot use {source}: {error if known else 'it is not a kubeconfig'}") from None
        settings.retries = False
        settings.connection_pool_maxsize = 16
        api = client.ApiClient(settings)
        if settings.verify_ssl:
            verify_as_go_does(api.rest_client.pool_manager, system_roots=not settings.ssl_ca_cert)
        return cls(api)

    def guarded(self, before_write: Callable[[], object]) -> Self:
        """The same connection, on which `before_write` can stop each write by raising."""
        return type(self)(self._client, before_write)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Query | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        if method != "GET":
            self._before_write()
        with self._call(method, path, body, query, content_type, TIMEOUT) as response:
            return bytes(response.data)

    def get(self, path: str) -> Json | None:
        """The object, or None if it does not exist."""
        try:
            return self._json("GET", path)
        except SourceError as error:
            if error.status == 404:
                return None
            raise

    def create(self, path: str, body: Json) -> Json:
        return self._json("POST", path, body)

    def replace(self, path: str, body: Json) -> Json:
        return self._json("PUT", path, body)

    def patch(self, path: str, body: Json) -> Json:
        """A JSON merge patch: lists are replaced, and None removes a key."""
        return self._json("PATCH", path, body, content_type="application/merge-patch+json")

    def update(
        self, path: str, change: Callable[[Json], Json | None], whole: bool = False, subresource: str = ""
    ) -> Json | None:
        """Read, modify and write, and begin again if another wrote in between. Returns what was written.

        `change` gets the stored object, which is empty if there is none. It gives a merge patch, or None to
        write nothing. With `whole` it gives the whole object, which replaces the stored one or is created.
        """
        for attempt in range(1, _UPDATE_ATTEMPTS + 1):
            stored = self.get(path) or {}
            if not (stored or whole) or (body := change(stored)) is None:
                break
            try:
                if not stored:
                    return self.create(path.rpartition("/")[0], body)
                version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
                body = body | {"metadata": body.get("metadata", {}) | version}
                write = self.replace if whole else self.patch
                return write(f"{path}/{subresource}" if subresource else path, body)
            except SourceError as error:
                overtaken = error.status == CONFLICT or (error.status == 404 and stored)
                if not overtaken or attempt == _UPDATE_ATTEMPTS:
                    raise
        return None

    def items(self, path: str, **query: str | int) -> list[Json]:
        return [msgspec.json.decode(item) for page in self.pages(path, query) for item in page.items or ()]

    def pages(self, path: str, query: Query) -> Iterator[Page]:
        token = ""
        while True:
            body = self.request("GET", path, query={**query, "limit": PAGE_SIZE, "continue": token})
            page = self._decode(body, Page, path)
            yield page
            if not (token := page.metadata.token):
                return

    def events(self, path: str, query: Query, seconds: int) -> Iterator[bytes]:
        """The lines of one watch, after an empty one that says it has begun.

        The server ends it after `seconds`, so longer silence is a dead line.
        """
        query = {**query, "watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        with self._call("GET", path, None, query, "application/json", seconds + 5.0) as response:
            yield (rest := b"")
            for chunk in response.stream(1 << 16):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from filter(None, lines)

    def time(self) -> float:
        """By the apiserver's clock, to the second."""
        with self._call("GET", "/version", None, None, "application/json", TIMEOUT) as response:
            date = response.headers.get("Date")
        return parsedate_to_datetime(date).timestamp() if date else time.time()

    def forward(self, namespace: str, pod: str, port: int, route: str) -> bytes:
        """GET from a port on a pod's loopback, as `kubectl port-forward` reaches it."""
        from http.client import HTTPConnection, HTTPException

        from kubernetes.client import ApiException, CoreV1Api
        from kubernetes.stream import portforward

        try:
            connect = CoreV1Api(self._client).connect_get_namespaced_pod_portforward
            with closing(portforward(connect, pod, namespace, ports=str(port))) as tunnel:
                connection = HTTPConnection("localhost", port)
                connection.sock = tunnel.socket(port)
                connection.sock.settimeout(TIMEOUT)
                connection.request("GET", route, headers={"Connection": "close"})
                return connection.getresponse().read()
        except (ApiException, HTTPException, OSError) as error:
            cause = str(getattr(error, "reason", error)).partition(" -+-+- ")[0]
            raise SourceError(f"cannot forward port {port} of {namespace}/{pod}: {cause}") from None

    def _json(self, method: str, path: str, body: Any = None, **options: Any) -> Json:
        result: Json = self._decode(self.request(method, path, body, **options), Json, path)
        return result

    def _decode(self, body: bytes, shape: Any, path: str) -> Any:
        try:
            return msgspec.json.decode(body, type=shape)
        except msgspec.DecodeError as error:
            raise SourceError(f"{self.host}{path} did not answer as an apiserver: {error}") from None

    @contextmanager
    def _call(
        self, method: str, path: str, body: Any, query: Query | None, content_type: str, timeout: float
    ) -> Iterator[Any]:
        from kubernetes.client import ApiException
        from urllib3.exceptions import HTTPError

        response = None
        try:
            request = self._client.param_serialize(
                method,
                path,
                query_params=[(key, value) for key, value in (query or {}).items() if value != ""],
                header_params={"Accept": "application/json, */*", "Content-Type": content_type},
                body=body,
                auth_settings=["BearerToken"],
            )
            response = self._client.call_api(*request, _request_timeout=(5.0, timeout)).response
            if response.status >= 400:
                problem = f"{response.status} to {method} {path}: {_complaint(response.data, path)}"
                raise SourceError(f"the apiserver at {self.host} answered {problem}", response.status)
            yield response
        except (HTTPError, ApiException, OSError) as error:
            cause = error.__cause__ or getattr(error, "reason", error)
            raise SourceError(f"cannot reach the apiserver at {self.host}: {cause}") from None
        finally:
            if response is not None:
                if not response.isclosed():
                    response.close()
                response.release_conn()


def _complaint(body: bytes, path: str) -> str:
    try:
        return str(msgspec.json.decode(body)["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        if API_VERSION in path and b"not found" in body:
            return "the CRDs are not installed (netsched render crds | kubectl apply -f -)"
        return body[:300].decode(errors="replace").strip()
