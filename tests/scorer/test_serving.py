"""How a server ends."""

import subprocess
import sys

SERVER = """
import ctypes, signal, socket, threading, urllib.request
from netsched.serving.server import Port, add_health_routes, new_app, serve
from prometheus_client import CollectorRegistry

app = new_app("test")
add_health_routes(app, CollectorRegistry(), str)
ports = [Port(app, socket.create_server(("127.0.0.1", 0))) for _ in range(2)]

def end_once_both_answer():
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for port in ports:
        direct.open("http://%s:%d/healthz" % port.listener.getsockname())
    signal.raise_signal(signal.SIGTERM)

# As on a busy node, the process lingers after the interpreter has gone.
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(300_000), None)
serve(lambda stop: threading.Thread(target=end_once_both_answer).start(), *ports)
"""


def test_no_ports_event_loop_outlives_the_interpreter():
    assert subprocess.run([sys.executable, "-c", SERVER], timeout=60, check=False).returncode == 0
