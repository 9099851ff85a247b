"""What tests need from outside the repository, and what happens when it is absent."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FIRST_RELEASE, LAST_RELEASE = "b2db6fa", "3117ab6"


def missing(reason):
    """Skip the test; in CI, where everything is installed, fail it."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    """The path of a program that only the system's packages provide."""
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
    return shutil.which(name, path=search) or missing(f"{name} is not installed")


def unpack_release(into, commit, *paths):
    """Unpack its files, or only those under `paths`, into a folder."""
    archive = subprocess.run(["git", "archive", commit, *paths], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"the checkout lacks commit {commit}")
    subprocess.run(["tar", "-x", "-C", into], input=archive.stdout, check=True)
    return into


def outside_data(name):
    """A public data file that is kept beside the checkout, not in it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not beside the checkout")
    return path


def seeds(count):
    """For `parametrize`. The first quarter are quick tests, and the rest slow ones."""
    later = pytest.mark.slow(seconds=10)
    return [pytest.param(seed, marks=[later] * (seed >= count / 4)) for seed in range(count)]
