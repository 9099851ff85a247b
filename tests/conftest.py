"""The order of the tests, and fixtures for those that need real programs."""

import os

# Both workers are short of CPU. numpy's spare threads only spin, and Go's collector can wait.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("GOGC", "400")

import signal
from collections import Counter

import pytest

from netsched_lab.cluster import Cluster
from netsched_lab.lab import Lab
from netsched_lab.sandbox import Sandbox

# Under nohup or `&` these are ignored, which children inherit. They do not inherit a handler.
for ending in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(ending) == signal.SIG_IGN:
        signal.signal(ending, lambda *_: None)


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "slow(seconds): left to `make test-slow`; about how long its file takes"
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The longest files first, then those that start programs, so that no worker is left to finish alone."""
    seconds = Counter()
    for item in items:
        for mark in item.iter_markers("slow"):
            seconds[item.path] = max(seconds[item.path], mark.kwargs["seconds"])
    programs = {item.path for item in items if {"own_lab", "control_plane", "sandbox"} & {*item.fixturenames}}
    items.sort(key=lambda item: (-seconds[item.path], item.path not in programs))


@pytest.fixture
def sandbox():
    """A place to start processes, such as Prometheus, with no cluster."""
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def control_plane():
    """One serves all the tests of a worker."""
    with Sandbox() as sandbox:
        yield Cluster(sandbox)


@pytest.fixture
def lab(control_plane):
    """An empty cluster with the CRDs, the controller-manager and the kubelet stand-in, but no scheduler."""
    with Lab(control_plane) as lab:
        yield lab
    control_plane.reset()


@pytest.fixture(scope="module")
def module_lab(control_plane):
    """A lab that all the tests of a module share."""
    with Lab(control_plane) as lab:
        yield lab
    control_plane.reset()


@pytest.fixture(scope="module")
def own_lab():
    """The same with a control plane of its own, for tests that change more than `reset` undoes."""
    with Lab() as lab:
        yield lab
