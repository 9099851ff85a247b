"""Which thread gets the interpreter first: requests and the Lease, then plans, then watches and refreshes.

Python has no priorities for its lock. But a thread that wants it asks the holder to let go after the switch
interval, and Linux lets that wait run late by the thread's timer slack. So with a short interval, the slack
is the priority.
"""

import contextlib
import sys
import threading
from enum import IntEnum
from pathlib import Path

# A waiting thread wakes this often. On a busy node, much less would spin away the pod's share of the CPU.
_SWITCH_SECONDS = 0.00025


class Priority(IntEnum):
    """In nanoseconds of slack."""

    REQUESTS = 1
    # numpy lets go of the lock thousands of times in a plan, and each time it must be won back.
    PLANS = 100_000
    BACKGROUND = 2_000_000


def run_at(priority: Priority) -> None:
    """For this thread, and those that it starts from now on. Off Linux, all are equal."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    with contextlib.suppress(OSError):
        Path(f"/proc/{threading.get_native_id()}/timerslack_ns").write_text(str(priority.value))
