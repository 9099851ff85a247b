"""The ranked rules, judged by a model of kube-proxy that shares no code with them."""

import itertools
import random
from collections import Counter
from dataclasses import replace

import pytest

from netsched.routes.choose import choose, holds
from netsched.routes.service import NOWHERE, Endpoint, Routable
from netsched_lab.kube_proxy import split
from tests.support import seeds


def service(homes, calls, **more):
    """One letter for each replica's zone, a capital if it is sick."""
    endpoints = [Endpoint(f"{home}{at}", home.lower(), sick=home.isupper()) for at, home in enumerate(homes)]
    return Routable(endpoints, calls, **more)


def outcome(found, hints):
    """Each replica's load, and the mean cost of a call."""
    ready = {each.name: hints.get(each.name, ()) for each in found.endpoints if each.ready}
    homes = {each.name: each.zone for each in found.endpoints}
    loads, cost = dict.fromkeys(ready, 0.0), 0.0
    for zone, calls in found.calls.items():
        for name, part in split(ready, zone).items():
            share = part * calls / (sum(found.calls.values()) or 1)
            loads[name] += share * len(ready)
            cost += share * found.cost(zone, homes[name])
    return loads, cost


def drawn(rng):
    zones = [f"z{at}" for at in range(rng.choice([1, 2, 3, 3, 3, 4, 6, 12]))]
    places = zones + [""] * (rng.random() < 0.2)
    sick, size = rng.choice([0, 0, 0.2, 0.7]), rng.choice([1, 2, 3, 5, 9, 20, 60])
    endpoints = [
        Endpoint(f"p{at}", rng.choice(places), at == 0 or rng.random() < 0.9, rng.random() < sick)
        for at in range(size)
    ]
    costs = {(a, b): rng.uniform(0.5, 2) * (a != b) for a in [*zones, ""] for b in [*zones, ""]}
    calls = {zone: rng.random() ** 3 for zone in places if rng.random() < 0.8}
    limit = rng.choice([1.0, 1.2, 1.5, 1.5, 3.0])
    return Routable(endpoints, calls, zones, lambda a, b: costs[a, b], limit, rng.random() < 0.3)


@pytest.mark.parametrize("seed", seeds(8))
def test_the_ranked_rules_hold_on_random_services(seed):
    rng = random.Random(seed)
    for _ in range(100):
        found = drawn(rng)
        # Hints from before the calls shifted and nodes fell sick.
        before = replace(found, endpoints=[each._replace(sick=False) for each in found.endpoints], calls={})
        peaks = {zone: rng.random() for zone in found.zones if rng.random() < 0.1}
        hints = choose(replace(found, peaks=peaks), rng.choice([{}, choose(before)]))
        ready = [each for each in found.endpoints if each.ready]
        well = [each for each in ready if not each.sick]
        carried = 2 * len(well) >= len(ready)
        loads, cost = outcome(found, hints)

        assert all(1 <= len(hints[each.name]) <= 8 for each in found.endpoints)
        hinted = {zone for each in ready for zone in hints[each.name]}
        assert hinted >= set(found.zones) or len(found.zones) > 8
        unsteered = sum(calls for zone, calls in found.calls.items() if zone not in hinted)
        if carried and not unsteered:
            assert not any(loads[each.name] for each in ready if each.sick)
        assert sum(loads[each.name] for each in ready if each.sick) <= len(ready) - len(well) + 1e-6
        assert max(loads.values()) <= max(found.max_load, len(ready) / len(well) if carried else 0) + 1e-6
        if found.autoscaled and found.calls:
            assert all(loads[each.name] for each in well)
        if well == ready and not (found.autoscaled or peaks):
            assert cost <= 1.05 * outcome(found, {})[1] + 1e-9
        assert holds(found, hints)
        assert (found.peak_load(hints), found.mean_cost(hints)) == pytest.approx((max(loads.values()), cost))
        again = choose(found, hints)
        assert choose(found, again) == again


def test_small_services_get_nearly_the_best_hints_there_are():
    rng, lost = random.Random(0), []
    patterns = [each for size in (1, 2, 3) for each in itertools.combinations("abc", size)]
    for _ in range(25):
        found = service(
            rng.choices("abc", k=rng.choice([2, 3, 4])), {zone: rng.random() ** 2 for zone in "abc"}
        )
        names = [each.name for each in found.endpoints]
        every = (
            dict(zip(names, each, strict=True)) for each in itertools.product(patterns, repeat=len(names))
        )
        outcomes = (outcome(found, hints) for hints in every)
        best = min(cost for loads, cost in outcomes if max(loads.values()) <= 1.5)
        lost.append(outcome(found, choose(found))[1] - best)
    assert sum(lost) / len(lost) < 0.002


def test_even_calls_stay_in_their_zones():
    assert choose(service("abc", dict.fromkeys("abc", 1))) == {"a0": ("a",), "b1": ("b",), "c2": ("c",)}


def test_a_busy_zone_borrows_from_the_nearest():
    far = {"b": 2.0, "c": 1.0}
    found = service("aabbcc", {"a": 70, "b": 15, "c": 15}, cost=lambda a, b: (a != b) * far.get(b, 1.0))
    assert Counter(name[0] for name, zones in choose(found).items() if "a" in zones) == {"a": 2, "c": 1}


@pytest.mark.parametrize(
    ("homes", "avoided"), [("Abc", 1), ("Ab", 1), ("ABc", 1), ("AB", 0), ("A", 0), ("AaBb", 2)]
)
def test_sick_replicas_are_avoided_as_far_as_the_others_can_carry_the_calls(homes, avoided):
    assert list(choose(service(homes, dict.fromkeys("abc", 1))).values()).count((NOWHERE,)) == avoided


def test_callers_beside_sick_replicas_send_them_fewer_calls_than_kubernetes_would():
    found = service("ABc", {"a": 1, "b": 1})
    assert outcome(found, choose(found))[0] == {"A0": 1.5, "B1": 0, "c2": 1.5}


def test_a_new_replica_changes_no_other_that_it_need_not():
    calls = {"a": 70, "b": 15, "c": 15}
    present = choose(service("aaabbbccc", calls))
    present["b3"], present["b5"] = present["b5"], present["b3"]
    hints = choose(service("aaabbbcccc", calls), present)
    assert sum(hints[name] != zones for name, zones in present.items()) <= 1


def test_a_thousand_endpoints_in_uneven_zones():
    found = service("a" * 200 + "b" * 400 + "c" * 400, {"a": 70, "b": 15, "c": 15})
    loads, cost = outcome(found, choose(found))
    assert max(loads.values()) <= 1.5 + 1e-6
    # Zone a's own replicas can take 30% of the calls.
    assert cost == pytest.approx(0.4, abs=0.01)


def test_a_cluster_without_zones_gets_no_hints():
    assert choose(Routable([Endpoint("p", "")], {"": 1})) == {}
