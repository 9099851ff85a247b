"""Hints on simulated time, with a measurement every 15 s."""

import random

import pytest

from netsched.routes.choose import around_sick_nodes
from netsched.routes.settling import Settling
from tests.scorer.routes.test_choose import outcome, service

EVEN, SKEWED = {"a": 1, "b": 1, "c": 1}, {"a": 70, "b": 15, "c": 15}


def play(homes, calls_at, minutes):
    """The minutes at which the hints changed, after the first. No replica is ever overloaded."""
    settling, hints, changes = Settling(600), {}, []
    for now in range(0, 60 * minutes, 15):
        settling.measure(calls_at(now / 60, hints), now)
        found = service(homes, settling.shares)
        before, hints = hints, settling.hints(found, hints, now)
        changes += [now / 60] * bool(before and hints != before)
        assert max(outcome(found, hints)[0].values()) <= 1.5 + 1e-6
    return changes


@pytest.mark.parametrize("homes", ["abc", "aabbcc", "aab", "aaabbbbccccc"])
@pytest.mark.parametrize("calls", [EVEN, SKEWED, {"a": 50, "b": 25, "c": 25}, {"a": 1}])
def test_a_quiet_hour_changes_no_hint(homes, calls):
    rng = random.Random(0)
    assert play(homes, lambda *_: {zone: n * rng.uniform(0.97, 1.03) for zone, n in calls.items()}, 60) == []


def test_a_rise_is_answered_at_once_and_a_fall_when_the_peak_is_forgotten():
    assert play("abc", lambda minute, _: SKEWED if 5 <= minute <= 8 else EVEN, 60) == [5, 18.25]


def test_wild_noise_ends_in_hints_that_hold_for_all_of_it():
    rng = random.Random(0)
    changes = play("aabbcc", lambda *_: {zone: rng.random() ** 2 for zone in "abc"}, 60)
    assert changes
    assert max(changes) < 15


def test_a_gain_that_undoes_itself_is_tried_ever_more_rarely():
    same_zone = {"a0": ("a",), "b1": ("b",), "c2": ("c",)}
    changes = play("abc", lambda _, hints: SKEWED if hints == same_zone else EVEN, 180)
    assert [round(minute) for minute in changes[1::2]] == [10, 31, 72, 152]


def test_once_a_gain_has_lasted_a_fall_is_answered_as_soon_as_at_first():
    rises = (5, 20, 100)
    changes = play("abc", lambda minute, _: SKEWED if minute in rises else EVEN, 180)
    assert [fall - rise for rise, fall in zip(rises, changes[1::2], strict=True)] == [10.25, 20.25, 10.25]


def test_unknown_callers_get_hints_only_around_a_sick_node():
    assert around_sick_nodes(service("abc", {}), same_zone=False) == {}
    found = service("Aabbc", {"a": 1, "b": 0}, zones="abcd")
    assert outcome(found, around_sick_nodes(found, False))[0] == {
        "A0": 0,
        **dict.fromkeys(["a1", "b2", "b3", "c4"], 1.25),
    }
    # The zone that lost a replica spreads its calls, and the others keep theirs.
    assert around_sick_nodes(found, True)["b2"] == ("a", "b", "d")
