"""Timing outside endpoints: the guard, name lookups, and what real database servers notice."""

import json
import socket
import sys
from pathlib import Path

import pytest

from netsched_exporter import endpoints, guard, names
from netsched_exporter.addresses import Address
from netsched_exporter.endpoints import FAILURES, SAMPLES, Endpoint, Failure, Handshake
from netsched_exporter.peers import PeerListError, parse_peer_list
from netsched_lab.errors import LabError
from netsched_lab.netns import wait_until_it_logs
from netsched_lab.network import Link
from tests.exporter.support import NO_BANDWIDTH, QUICK, Node, namespaces
from tests.support import missing, program

FORBIDDEN = [
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1", "169.254.169.254", "169.254.170.2", "fe80::1"),
    *("fd00:ec2::254", "fd20:ce::254", "168.63.129.16", "100.100.100.200", "224.0.0.1", "ff02::1"),
    *("::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe"),
]


class Story:
    """An endpoint whose name server and network are made up, so that nothing is sent anywhere."""

    def __init__(self, monkeypatch, allowed=""):
        self.hosts, self.answers, self.tried = [], {}, []
        self.endpoint = Endpoint(Address("db.test", 5432), guard.parse_networks(allowed))
        monkeypatch.setattr(socket, "getaddrinfo", self._resolve)
        monkeypatch.setattr(endpoints, "handshake", self._handshake)

    def _resolve(self, host, port, **_):
        if not self.hosts:
            raise socket.gaierror
        return [(0, 0, 0, "", (host, port)) for host in self.hosts]

    def _handshake(self, target):
        self.tried.append(target.host)
        if target.host not in self.answers:
            raise TimeoutError
        return self.answers[target.host]

    def after(self, times, *hosts):
        self.hosts = hosts
        for _ in range(times):
            self.endpoint.measure()
        return self.endpoint.state


@pytest.mark.parametrize("host", FORBIDDEN)
def test_a_name_that_leads_to_a_forbidden_address_is_never_tried(monkeypatch, host):
    story = Story(monkeypatch)
    story.answers["192.0.2.1"] = Handshake(0.001, False)
    assert story.after(1, host, "192.0.2.1") == 0.001
    assert story.after(FAILURES, host) is Failure.FORBIDDEN
    assert story.tried == ["192.0.2.1"]


def test_the_operator_allows_only_the_ranges_named():
    allowed = guard.parse_networks("127.0.0.0/24, fe80::/64")
    assert [host for host in FORBIDDEN if guard.permits(host, allowed)] == ["127.0.0.1", "fe80::1"]
    assert all(guard.permits(host, ()) for host in ("10.0.0.5", "100.64.0.1", "fd12::1", "64:ff9b::a00:5"))


def test_a_failover_is_followed_and_a_figure_that_cannot_be_confirmed_is_withdrawn(monkeypatch):
    story = Story(monkeypatch)
    story.answers = {"192.0.2.1": Handshake(0.0002, False), "192.0.2.2": Handshake(0.002, False)}
    assert story.after(SAMPLES, "192.0.2.1") == 0.0002
    assert story.after(2, "192.0.2.2") == 0.002
    assert story.after(FAILURES - 1, "192.0.2.3") == 0.002
    assert story.after(1, "192.0.2.3") is Failure.NO_ANSWER
    assert story.after(1) is Failure.UNRESOLVED
    assert story.after(2, "192.0.2.3", "192.0.2.1") == 0.0002


def test_several_addresses_give_the_mean_of_those_that_answer_in_any_order(monkeypatch):
    story = Story(monkeypatch)
    story.answers = {"192.0.2.1": Handshake(0.001, False), "192.0.2.2": Handshake(0.003, False)}
    hosts = [*story.answers, *(f"192.0.2.{dead}" for dead in range(3, 7))]
    story.after(len(hosts), *hosts)
    assert {story.after(1, *hosts[turn:], *hosts[:turn]) for turn in (4, 1, 5, 0, 2, 3, 3)} == {0.002}
    assert story.endpoint.pooled


def test_handshakes_that_the_server_sees_never_add_up_to_a_block(monkeypatch):
    story = Story(monkeypatch)
    story.answers["192.0.2.1"] = Handshake(0.001, finished=True)
    story.after(30, "192.0.2.1")
    assert story.endpoint.slowdown * endpoints.SHORTEST_INTERVAL > 10 * 365 * 86400


def test_a_handshake_that_this_process_was_too_slow_to_stop_is_noticed(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        target, connect = Address(*server.getsockname()), socket.socket.connect
        monkeypatch.setattr(
            socket.socket, "connect", lambda *args: (connect(*args), server.accept()[0].detach())
        )
        assert endpoints.handshake(target).finished


@pytest.mark.parametrize("listed", [["db"], ["db:0"], [":5432"], ["a b:1"], [5432], "db:1", ["db:1"] * 65])
def test_a_bad_list_of_endpoints_is_refused_by_name(listed):
    with pytest.raises(PeerListError, match=r"^endpoints"):
        parse_peer_list(json.dumps({"peers": [], "endpoints": listed}).encode(), "a")


def test_an_exporter_times_what_its_list_names_if_it_may(sandbox):
    allowing = Node(sandbox, "a", *QUICK, NO_BANDWIDTH, "--allow-endpoints=127.0.0.1/32")
    plain = Node(sandbox, "b", *QUICK, NO_BANDWIDTH)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        up, down = (str(Address(*sock.getsockname())) for sock in (server, closed))
        allowing.knows(endpoints=[up, down])
        plain.knows(endpoints=[up])
        allowing.wait(names.ENDPOINT_RTT, address=up)
        allowing.wait(names.ENDPOINT_FAILING, address=down, reason="refused")
        plain.wait(names.ENDPOINT_FAILING, address=up, reason="forbidden")
    allowing.knows()
    assert "netsched_endpoint" not in allowing.page()


def knock(hosts, port, times, plainly=False):
    """The RTTs of the exporter's handshakes from the node, or of ordinary connections that are abandoned."""
    target = f"Address({hosts.addresses['db']!r}, {port})"
    attempt = (
        f"socket.create_connection({target}).close() or time.sleep(0.01)"
        if plainly
        else f"handshake({target}).rtt"
    )
    script = "import time; from netsched_exporter.endpoints import *\n"
    script += f"print([{attempt} or 0 for _ in range({times})])"
    return json.loads(hosts.run("node", sys.executable, "-c", script))


@pytest.mark.slow(seconds=5)
def test_postgresql_logs_nothing(sandbox):
    programs = next(Path("/usr/lib/postgresql").glob("*/bin"), None) or missing("PostgreSQL is not installed")
    hosts, data = namespaces(sandbox, "node", "db", link=Link(4)), sandbox.new_path("postgres")
    not_root = [program("unshare"), "--map-user=1000"]
    hosts.run("db", *not_root, programs / "initdb", "--no-sync", "--username=test", data)
    settings = ("--listen_addresses=*", "--log_connections=on", "--unix_socket_directories=")
    server = hosts.start("db", "postgres", [*not_root, programs / "postgres", "-D", data, *settings])
    wait_until_it_logs(server, "ready to accept connections")
    before = server.log()
    rtts = sorted(knock(hosts, 5432, 150))
    assert server.log() == before
    assert 0.004 <= rtts[10] < 0.008
    knock(hosts, 5432, 1, plainly=True)
    wait_until_it_logs(server, "connection received")


@pytest.mark.slow(seconds=5)
def test_mariadb_neither_counts_them_nor_blocks_the_node(sandbox):
    hosts, data = namespaces(sandbox, "node", "db"), sandbox.new_path("mariadb")
    own = ("--no-defaults", f"--datadir={data}", "--user=root", "--innodb-log-file-size=4M")
    hosts.run("db", program("mariadb-install-db"), *own, "--skip-test-db")
    # It blocks only hosts whose names it can look up.
    known = sandbox.write("hosts", f"{hosts.addresses['node']} node.test\n")
    named = [program("unshare"), "--mount", "sh", "-c", f'mount --bind {known} /etc/hosts && exec "$@"', "-"]
    users = sandbox.write("users.sql", "CREATE USER app@'%';\n")
    flags = (f"--socket={data}/socket", f"--init-file={users}")
    server = hosts.start("db", "mariadb", [*named, program("mariadbd"), *own, *flags])
    wait_until_it_logs(server, "ready for connections")

    def aborted():
        client = (
            program("mariadb"),
            "--no-defaults",
            "-h",
            hosts.addresses["db"],
            "-uapp",
            "--skip-ssl",
            "-Ne",
        )
        return int(hosts.run("node", *client, "SHOW GLOBAL STATUS LIKE 'Aborted_connects'").split()[1])

    def blocked():
        try:
            aborted()
        except LabError as error:
            return "is blocked" in str(error)
        return False

    knock(hosts, 3306, 150)
    assert aborted() == 0
    knock(hosts, 3306, 150, plainly=True)
    assert blocked()
