"""Stretching a snapshot over a cluster's nodes and zones."""

from collections import Counter
from collections.abc import Mapping

from netsched.network.estimate import refitted
from netsched.network.snapshot import Snapshot
from netsched.network.zones import PREFIX, infer_zones


def covering(snapshot: Snapshot, labels: Mapping[str, str]) -> Snapshot:
    """The snapshot with all these nodes in it. One that knew no zones is fitted again by their labels."""
    known = [snapshot.zone_names[zone] for zone in snapshot.zone.tolist()]
    zones = [zone or labels.get(name, "") for name, zone in zip(snapshot.nodes, known, strict=True)]
    size, links = len(known), snapshot.links.source.size
    if not links or snapshot.is_summary:
        return snapshot.including(labels)
    # No controller has given a plain file zones, and without them every unmeasured pair would look alike.
    if not any(zones) and snapshot.probed_at is None and links < size * (size - 1) / 2:
        unknown = dict.fromkeys(snapshot.nodes, "")
        inferred = infer_zones(snapshot, unknown, unknown)
        zones = [inferred[name] for name in snapshot.nodes]
    return (snapshot if zones == known else refitted(snapshot, zones)).including(labels)


def zones_of(snapshot: Snapshot, labels: Mapping[str, str]) -> dict[str, str]:
    """Each node's zone label or, where there is no Node object to have one, its zone in the snapshot."""
    return {name: snapshot.zone_of(name) for name in snapshot.nodes} | dict(labels)


def availability_zones(snapshot: Snapshot | None, labels: Mapping[str, str]) -> dict[str, str]:
    """The zone that each node counts as for `minZones`: its label, else its measured site, else "".

    kube-proxy knows only labels, so routing goes by `zones_of`.
    """
    if snapshot is None:
        return dict(labels)
    found = sites(snapshot, labels)
    return dict(labels) | found | dict.fromkeys(lone_nodes(found), "")


def sites(snapshot: Snapshot, labels: Mapping[str, str]) -> dict[str, str]:
    """For each node of the snapshot: its label, else its measured site, else ""."""
    known = {name: labels.get(name) or snapshot.zone_of(name) for name in snapshot.nodes}
    # The controller gives live nodes their sites, and a summary's links say nothing of who is near whom.
    given = snapshot.is_summary or (snapshot.probed_at is not None and any(snapshot.zone_names))
    return known if given or all(known.values()) else infer_zones(snapshot, known, known)


def lone_nodes(sites: Mapping[str, str]) -> set[str]:
    """Those far from all others. Each is remote or was sick from the start, so no replica is owed to it."""
    sizes = Counter(sites.values())
    return {node for node, site in sites.items() if sizes[site] == 1 and site.startswith(PREFIX)}


def by_site(snapshot: Snapshot, labels: Mapping[str, str]) -> Snapshot:
    """With the nodes that it has no zone for in their availability zones."""
    if all(snapshot.zone_names) or snapshot.is_summary:
        return snapshot
    found = availability_zones(snapshot, labels)
    known = list(map(snapshot.zone_of, snapshot.nodes))
    zones = [zone or found[name] for name, zone in zip(snapshot.nodes, known, strict=True)]
    return snapshot if zones == known else refitted(snapshot, zones)
