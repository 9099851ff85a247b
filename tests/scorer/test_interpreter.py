"""What the priorities cost a server that is short of CPU."""

import subprocess
import sys

# PyDLL keeps the interpreter while it sleeps, as a thread does that the kernel has set aside.
WAIT_A_SECOND = """
import ctypes, threading, time
from netsched.interpreter import Priority, run_at

run_at(Priority.REQUESTS)
began, holder = time.thread_time(), threading.Thread(target=ctypes.PyDLL(None).sleep, args=(1,))
holder.start()
while holder.is_alive():
    time.sleep(0.01)
print(time.thread_time() - began)
"""


def test_a_request_does_not_spin_while_it_waits_for_the_interpreter():
    cpu_seconds = float(subprocess.check_output([sys.executable, "-c", WAIT_A_SECOND]))
    assert cpu_seconds < 0.4
