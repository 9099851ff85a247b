"""`netsched compare`."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from netsched.cluster.objects.appgroup import Group
from netsched.cluster.state import Cluster
from netsched.commands.inputs import ClusterFlags, RecursiveFlag, warn
from netsched.commands.options import KubeFlags, Output, OutputFlag, PrometheusFlags, duration, flag
from netsched.commands.plan.command import PriceFlags
from netsched.commands.plan.money import Price
from netsched.durations import TIME_FORMS, parse_time
from netsched.errors import InputError
from netsched.words import some

if TYPE_CHECKING:
    from netsched.commands.compare.comparison import Comparison, Settings


@dataclass(frozen=True)
class CompareFlags:
    at: Annotated[
        str | None,
        flag("--at", metavar="TIME", help=f"The change's time: {TIME_FORMS}. Default: the last moves."),
    ] = None
    window: Annotated[float, duration("--window", "How long to look at, before and after.")] = 300.0
    settle: Annotated[float, duration("--settle", "How long to leave out after the change.")] = 30.0
    timer: Annotated[
        str | None,
        flag(
            "--source", help="istio, linkerd, hubble, beyla or otel. Default: the first with response times."
        ),
    ] = None
    workloads: Annotated[
        list[str] | None,
        flag("--workload", help="Whose response times. Repeatable. Default: where requests enter the group."),
    ] = None
    latency_query: Annotated[
        str | None,
        flag(
            "--latency-query", metavar="SELECTOR", help="The buckets of your own histogram of response times."
        ),
    ] = None
    errors_query: Annotated[
        str | None, flag("--errors-query", metavar="SELECTOR", help="With it, counters of failed requests.")
    ] = None

    def settings(self, now: float) -> "Settings":
        from netsched.commands.compare.comparison import Settings
        from netsched.groups.calls.responses import TIMERS, own_query

        if not (timers := [each for each in TIMERS if self.timer in (None, each.source)]):
            known = ", ".join(dict.fromkeys(each.source for each in TIMERS))
            raise InputError(f"--source is one of {known}, not {self.timer!r}")
        if self.errors_query and not self.latency_query:
            raise InputError("--errors-query needs --latency-query")
        if self.latency_query and (self.timer or self.workloads):
            raise InputError("--latency-query chooses the series itself: give it no --source or --workload")
        query = own_query(self.latency_query, self.errors_query) if self.latency_query else None
        at = None if self.at is None else parse_time(self.at, now)
        return Settings(at, self.window, self.settle, timers, self.workloads or (), query)

    def changed(self, cluster: Cluster, instances: list[tuple[Group, str]]) -> list[tuple[Group, str]]:
        """Those that have a change to compare."""
        from netsched.commands.compare.comparison import runs_of

        found = [(group, space) for group, space in instances if self.at or space in runs_of(cluster, group)]
        if (self.latency_query or self.workloads) and len(found) > 1:
            which = some(f"{group.name} in {space}" for group, space in found)
            raise InputError(f"--latency-query and --workload need --group and -n to choose one of {which}")
        return found


def compare(
    flags: CompareFlags,
    kube: KubeFlags,
    prometheus: PrometheusFlags,
    pricing: PriceFlags,
    files: Annotated[
        list[Path] | None,
        flag("--filename", "-f", metavar="FILE", help="AppGroups and owners. Default: the live cluster."),
    ] = None,
    recursive: RecursiveFlag = False,
    namespace: Annotated[str, flag("--namespace", "-n", help="Only this namespace.")] = "",
    group: Annotated[str, flag("--group", help="Only this AppGroup.")] = "",
    output: OutputFlag = Output.table,
) -> None:
    """Show an application's bytes across zones, response times and errors, before and after a change."""
    from netsched.commands.compare import comparison, wording
    from netsched.commands.output import counted, print_json

    now = time.time()
    settings, price, store = flags.settings(now), pricing.price(), prometheus.connect()
    source = ClusterFlags(files=files, recursive=recursive, namespace=namespace, group=group)
    cluster = source.visible(kube)
    if not (instances := source.instances(cluster)):
        raise InputError("there is no AppGroup to compare")
    if not (instances := flags.changed(cluster, instances)):
        raise InputError("no moves are on record; give the time of a change with --at")
    results, passed_over = [], []
    for each, space in counted(instances, "Comparing"):
        try:
            results.append(comparison.compare(store, cluster, each, space, settings, now))
        except comparison.NothingToCompare as error:
            passed_over.append(f"{each.name} in {space}: {error}")
    if not results:
        raise InputError(passed_over[0])
    for reason in passed_over:
        warn(f"passing over {reason}")
    if output is Output.json:
        print_json({"groups": [wording.as_json(each, price) for each in results]})
        return
    for number, result in enumerate(results):
        print("\n" * bool(number), end="")
        _print(result, price)


def _print(result: "Comparison", price: Price | None) -> None:
    from netsched.commands.compare import wording
    from netsched.commands.output import console, table

    print(f"{result.group} in {result.namespace}. {wording.headline(result)}\n")
    if rows := wording.rows(result, price):
        columns = wording.columns(rows)
        lines = table("", *(f">{title.upper()}" for title in columns.values()), "")
        for row in rows:
            lines.add_row(row.title, *(getattr(row, name) for name in columns), row.verdict)
        console().print(lines, "")
    print(*wording.setting(result), *result.notes, sep="\n")
