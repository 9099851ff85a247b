"""One run moves pods at a time."""

import json
from dataclasses import replace

import pytest

from netsched.moves.execute.lock import Lock, Stopped
from netsched.names import MOVES_ANNOTATION


@pytest.mark.parametrize("skew", [-180, 180])
def test_a_clock_that_is_off_neither_takes_a_live_runs_lock_nor_voids_its_own_moves(world, skew):
    off = replace(world.clock, now=lambda: world.now + skew, monotonic=lambda: world.now + skew)
    findings, expiries = world.propose(), []
    with Lock(world.kube, world.clock) as lock:
        for second in range(2, 18, 2):
            world.after(second, lambda: lock.retry(lambda: None))
        with pytest.raises(Stopped, match="another run is moving pods"):
            world.mover(clock=off).carry_out(findings)
    world.after(
        2, lambda: expiries.append(json.loads(world.annotations()[MOVES_ANNOTATION])["expires"] - world.now)
    )
    world.mover(clock=off).carry_out(findings)
    assert 100 < expiries[0] <= 120


def test_a_run_that_froze_and_lost_its_lock_writes_no_more(world):
    def freeze(seconds):
        world.sleep(seconds)
        if world.released():
            Lock(world.kube, world.clock).__enter__()
            world.calls.clear()

    with pytest.raises(Stopped, match="has taken the lock over"):
        world.mover(clock=replace(world.clock, sleep=freeze)).carry_out(world.propose())
    assert [path for method, path in world.calls if method != "GET" and "/events" not in path] == []
