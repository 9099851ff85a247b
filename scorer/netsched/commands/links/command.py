"""`netsched links`."""

import time
from enum import StrEnum
from typing import Annotated

from netsched.commands.inputs import read_snapshot
from netsched.commands.options import KubeFlags, PrometheusFlags, TopologyFlag, flag
from netsched.durations import TIME_FORMS, parse_time
from netsched.errors import InputError, SourceError
from netsched.names import METRICS
from netsched.network.health import by_its_links, health
from netsched.network.prometheus.measurements import fetch_snapshot
from netsched.network.snapshot import Snapshot
from netsched.network.topology import topology_spec


class Metric(StrEnum):
    latency = "latency"
    bandwidth = "bandwidth"
    lossrate = "lossrate"


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


def links(
    kube: KubeFlags,
    prometheus: PrometheusFlags,
    topology: TopologyFlag = None,
    metric: Annotated[Metric, flag("--metric", help="What the heat map shows.")] = Metric.latency,
    node: Annotated[str | None, flag("--node", help="Only this node's links.")] = None,
    zone: Annotated[str | None, flag("--zone", help="Only this zone's nodes and their links.")] = None,
    top: Annotated[int, flag("--top", min=1, help="How many of the worst nodes and links to list.")] = 10,
    at: Annotated[
        str | None,
        flag("--at", metavar="TIME", help=f"The past: {TIME_FORMS}."),
    ] = None,
    output: Annotated[
        Format, flag("--output", "-o", help="json is a snapshot that --topology reads back.")
    ] = Format.table,
) -> None:
    """Show the network as a heat map, with its worst nodes and links."""
    from netsched.commands import faults
    from netsched.commands.links import tables
    from netsched.commands.output import console, print_csv, print_json

    if at is not None and (topology or not prometheus.prometheus_url):
        raise InputError("--at needs --prometheus-url and no --topology: only Prometheus holds the past")
    whole = read_snapshot(topology, prometheus, kube) if at is None else _past(prometheus, at)
    snapshot = tables.narrowed(by_its_links(whole) if output is Format.table else whole, node, zone)
    if output is Format.json:
        print_json(topology_spec(snapshot))
    elif output is Format.csv:
        print_csv(tables.csv_rows(snapshot))
    else:
        terminal = console()
        terminal.print(tables.headline(whole))
        if prometheus.prometheus_url and not topology:
            found = faults.describe_faults(prometheus.connect(), parse_time(at, time.time()) if at else None)
            terminal.print(tables.remarks("Faults", list(found), top), end="")
        terminal.print(tables.remarks("Endpoints", list(faults.describe_endpoints(whole)), top), end="")
        if node is None:
            terminal.print(
                *tables.overview(snapshot, health(whole), METRICS.index(metric), zone, top, terminal.width),
                sep="\n",
            )
        else:
            terminal.print(*tables.node_links(snapshot, node), sep="\n")


def _past(prometheus: PrometheusFlags, text: str) -> Snapshot:
    moment = parse_time(text, time.time())
    try:
        return fetch_snapshot(prometheus.connect(), moment)
    except SourceError as error:
        raise SourceError(f"--at {text}: {error}") from None
