"""Real exporter processes on loopback, and a stand-in for a peer whose replies a test controls."""

import json
import socket
import threading
from contextlib import suppress

from netsched_exporter import names, wire
from netsched_exporter.addresses import Address
from netsched_exporter.wire import Datagram, Kind
from netsched_lab import netns, web
from netsched_lab.network import Link, Network
from netsched_lab.sandbox import python_module, replace_file
from netsched_lab.waiting import wait_for
from tests.support import missing, program

QUICK = ("--probe-interval=50ms", "--peers-interval=50ms")
NO_BANDWIDTH = "--bandwidth-budget=0"


def peer_list(*peers, **more):
    entries = [
        {"node": peer.node, "zone": f"zone-{peer.node}", "address": str(peer.listens)} for peer in peers
    ]
    return json.dumps({"peers": entries, **more})


class Node(web.Server):
    """An exporter with a peer file of its own."""

    def __init__(self, sandbox, node, *flags, host="127.0.0.1", env=None):
        self.node = node
        self.listens = Address(host, sandbox.reserve.port())
        self.file = sandbox.write(f"{node}.json", peer_list())
        address = sandbox.free_address()
        command = python_module(
            "netsched_exporter",
            f"--node={node}",
            f"--peers={self.file}",
            f"--probe-address={self.listens}",
            f"--metrics-address={address}",
            *flags,
        )
        env = {"TMPDIR": str(sandbox.directory), **(env or {})}
        process = sandbox.start(node, command, lambda: web.answers(f"http://{address}/healthz"), env)
        super().__init__(process, address)

    def knows(self, *peers, **more):
        replace_file(self.file, peer_list(*peers, **more))

    def link(self, name, peer):
        return self.metric(name, target_node=peer.node)

    def wait(self, name, peer=None, at_least=1e-9, **labels):
        if peer:
            labels["target_node"] = peer.node
        wait_for(lambda: (self.metric(name, **labels) or 0) >= at_least, f"{name} {labels} >= {at_least}")

    def wait_for_probes(self, peer, more):
        self.wait(names.LINK_PROBES, peer, (self.link(names.LINK_PROBES, peer) or 0) + more)

    def page(self):
        return web.get(f"{self.url}/metrics").decode()


class FakePeer:
    """`copies(probe)` says how many replies a probe gets."""

    def __init__(self, node, copies=lambda probe: 1, port=0):
        self.node = node
        self.copies = copies
        self.callers = set()
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", port))
        self.socket.settimeout(0.1)
        self.listens = Address(*self.socket.getsockname())
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._answer)

    def _answer(self):
        while not self._done.is_set():
            with suppress(TimeoutError):
                data, caller = self.socket.recvfrom(65536)
                probe = wire.decode_datagram(data)
                self.callers.add(caller)
                kind = Kind.REPLY if probe.kind is Kind.PROBE else Kind.LARGE_REPLY
                for _ in range(self.copies(probe)):
                    self.socket.sendto(wire.encode(Datagram(kind, probe.token, probe.sequence)), caller)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        self.socket.close()


def pair(sandbox, *flags, **options):
    """Two exporters that probe each other."""
    a, b = (Node(sandbox, node, *flags, **options) for node in "ab")
    a.knows(b)
    b.knows(a)
    return a, b


def namespaces(sandbox, *nodes, link=None):
    """A network namespace for each node, all joined by links like this one."""
    for name in ("ip", "unshare", "nsenter", "setpriv"):
        program(name)
    if not netns.available():
        missing("users may not make network namespaces here")
    return netns.Namespaces(sandbox, Network(dict.fromkeys(nodes, ""), {("", ""): link or Link()}))
