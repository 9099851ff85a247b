"""The AdmissionReview protocol. Every object is allowed, and a patch only adds to it."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from netsched.cluster.objects import endpoints, wire
from netsched.cluster.objects.pods import slim_pod
from netsched.errors import InputError
from netsched.fields import convert

# The apiserver takes no object over 3 MiB.
MAX_BODY_BYTES = 4 << 20
_PREFERRED = ("spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")


class _Kind(msgspec.Struct):
    kind: str


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    kind: _Kind
    operation: str
    # A pod that its owner creates may have no name and no namespace of its own yet.
    namespace: str = ""
    dry_run: bool = False
    object: dict[str, Any] | None = None


class _Review(msgspec.Struct):
    request: _Request


class Review:
    """One call, and the answer as it grows."""

    def __init__(self, body: bytes) -> None:
        try:
            request = msgspec.json.decode(body, type=_Review).request
            is_new_pod = request.object and (request.kind.kind, request.operation) == ("Pod", "CREATE")
            pod = convert(request.object, wire.Pod, "object") if is_new_pod else None
            is_slice = request.object and request.kind.kind == "EndpointSlice"
            written = msgspec.convert(request.object, endpoints.WireSlice) if is_slice else None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"the request is not an AdmissionReview: {error}") from None
        self.id, self.dry_run = request.uid, request.dry_run
        self.pod = replace(slim_pod(pod, pod.metadata), namespace=request.namespace, uid="") if pod else None
        found = endpoints.slice_of(written) if written else None
        self.slice = replace(found, namespace=request.namespace) if found else None
        self.warnings: list[str] = []
        self._object = request.object or {}
        self._patch: list[dict[str, Any]] = []

    def label(self, key: str, value: str) -> None:
        self._add(("metadata", "labels", key), value)

    def annotate(self, key: str, value: str) -> None:
        self._add(("metadata", "annotations", key), value)

    def schedule_by(self, scheduler: str) -> None:
        self._add(("spec", "schedulerName"), scheduler)

    def prefer(self, terms: Sequence[wire.PreferredNodes]) -> None:
        """After the pod's own terms."""
        assert self.pod
        if not self.pod.shape.nodes.affinity.preferred:
            self._add(_PREFERRED, terms)
        else:
            self._patch += [_addition((*_PREFERRED, "-"), term) for term in terms]

    def hint(self, zones: Mapping[str, Sequence[str]]) -> None:
        """In place of any hints that the slice's endpoints have. `zones` is by pod."""
        assert self.slice
        written = self._object.get("endpoints") or []
        for each, endpoint in zip(written, self.slice.endpoints, strict=True):
            each["hints"] = {"forZones": [{"name": zone} for zone in zones[endpoint.pod]]}
        # The apiserver applies one large operation much sooner than one for each endpoint.
        self._add(("endpoints",), written)

    def answer(self) -> bytes:
        response: dict[str, Any] = {"uid": self.id, "allowed": True}
        if self.warnings:
            response["warnings"] = self.warnings
        if self._patch:
            # msgspec writes bytes as base64, which is what the protocol asks for.
            response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(self._patch)}
        return msgspec.json.encode(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )

    def _add(self, path: Sequence[str], value: object) -> None:
        """A JSON patch makes no parents by itself."""
        parent = self._object
        for depth, key in enumerate(path[:-1], 1):
            if parent.get(key) is None:
                parent[key] = {}
                self._patch.append(_addition(path[:depth], {}))
            parent = parent[key]
        self._patch.append(_addition(path, value))


def _addition(path: Sequence[str], value: object) -> dict[str, Any]:
    return {"op": "add", "path": "".join(f"/{key.replace('/', '~1')}" for key in path), "value": value}
