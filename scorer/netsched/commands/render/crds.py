"""The AppGroup and NetworkTopology CustomResourceDefinitions, from the types that read and write them.

Defaults stay out of the schemas, so that the apiserver never writes one into a user's object.
"""

from typing import Any

import msgspec

from netsched.cluster.objects.appgroup_spec import GroupSpec
from netsched.cluster.objects.appgroup_status import GroupStatus
from netsched.names import API_GROUP
from netsched.network.topology_object import TopologySpec, TopologyStatus

Schema = dict[str, Any]


class AppGroup(msgspec.Struct):
    """Workloads that talk to each other and should be placed on well-connected nodes."""

    spec: GroupSpec
    status: GroupStatus | None = None


class NetworkTopology(msgspec.Struct):
    """A snapshot of the network between nodes, mirrored from Prometheus."""

    spec: TopologySpec
    status: TopologyStatus | None = None


def crds() -> list[Schema]:
    group_columns = [
        _column("Valid", "boolean", ".status.valid"),
        _column("Workloads", "string", ".status.matched"),
        _column("Replicas", "integer", ".status.replicas"),
        _column("Score", "number", ".status.score"),
        _column("RTT-ms", "number", ".status.callRttMs"),
        _column("Cross-Zone", "number", ".status.crossZoneShare"),
        _column("Measured", "number", ".status.measured.crossZoneShare"),
        _column("Peak-Load", "number", ".status.peakLoad"),
        _column("Zone-Load", "number", ".status.measured.zoneLoad", wide=True),
        _column("Zone-Loss", "number", ".status.zoneLossShare"),
        _column("Message", "string", ".status.message"),
    ]
    topology_columns = [
        _column("Nodes", "integer", ".status.nodes"),
        _column("Links", "integer", ".status.links"),
        _column("Unreachable", "integer", ".status.unreachable"),
        _column("Min-RTT-ms", "number", ".spec.minLatency"),
        _column("Max-RTT-ms", "number", ".spec.maxLatency"),
        _column("Max-Loss-pct", "number", ".spec.maxLossrate"),
        _column("Min-Mbps", "number", ".spec.minBandwidth", wide=True),
        _column("Max-Mbps", "number", ".spec.maxBandwidth", wide=True),
        _column("Form", "string", ".status.form"),
        _column("Measured", "date", ".status.measuredAt"),
    ]
    return [
        _crd(AppGroup, "appgroups", "ag", group_columns),
        _crd(NetworkTopology, "networktopologies", "nt", topology_columns),
    ]


def _column(name: str, kind: str, path: str, wide: bool = False) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path, **({"priority": 1} if wide else {})}


def _crd(shape: type, plural: str, short: str, columns: list[Schema]) -> Schema:
    kind = shape.__name__
    [schema], structs = msgspec.json.schema_components([shape], ref_template="{name}")
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [*columns, _column("Age", "date", ".metadata.creationTimestamp")],
        "schema": {"openAPIV3Schema": _structural(schema, structs)},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{API_GROUP}"},
        "spec": {
            "group": API_GROUP,
            "scope": "Cluster",
            "names": {"kind": kind, "plural": plural, "singular": kind.lower(), "shortNames": [short]},
            "versions": [version],
        },
    }


def _structural(schema: Schema, structs: dict[str, Schema]) -> Schema:
    """JSON Schema as Kubernetes takes it: no references, and one type for each field."""
    schema = dict(schema)
    if "anyOf" in schema:
        [only] = (each for each in schema.pop("anyOf") if each != {"type": "null"})
        return _structural(only | schema, structs)
    if "$ref" in schema:
        schema = structs[schema.pop("$ref")] | schema
    if "enum" in schema:
        schema["type"] = "string"
    if "items" in schema:
        schema["items"] = _structural(schema["items"], structs)
    if "properties" in schema:
        schema["properties"] = {key: _structural(each, structs) for key, each in schema["properties"].items()}
    if values := schema.pop("additionalProperties", None):
        # Atomic, or the apiserver would record an owner for every key and double the object.
        schema |= {"additionalProperties": _structural(values, structs), "x-kubernetes-map-type": "atomic"}
    # The apiserver would write defaults into users' objects, where a later release could not change them.
    return {key: value for key, value in schema.items() if key not in ("title", "default") and value != []}
