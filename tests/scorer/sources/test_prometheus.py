"""Access options against a real Prometheus; a stand-in only for what Prometheus cannot be made to do."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from netsched.model.errors import NetschedError, SourceError
from netsched.sources.prometheus import Access, Prometheus
from netsched_lab import web
from netsched_lab.programs import pinned
from netsched_lab.waiting import wait_for
from tests.support import program

PASSWORD = "correct horse"
PASSWORD_HASH = "$2b$04$HZwtW6QLFth/SrLLQrUuR.Y5MmR40KtuDCBs4G8Grl7uKyjzoxjlC"


def test_tls_client_certificate_basic_auth_path_prefix_and_matchers(sandbox, tmp_path):
    key, certificate, password = (tmp_path / name for name in ("key", "certificate", "password"))
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *request.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    tls = {"cert_file": str(certificate), "key_file": str(key), "client_ca_file": str(certificate)}
    guard = {
        "tls_server_config": tls | {"client_auth_type": "RequireAndVerifyClientCert"},
        "basic_auth_users": {"reader": PASSWORD_HASH},
    }
    odd = 'a"} or vector(1) #\\'
    rules = [
        {"record": "x", "expr": f"vector({n})", "labels": {"cluster": c}} for n, c in enumerate((odd, "b"))
    ]
    rule_file = sandbox.write("rules.yaml", yaml.safe_dump({"groups": [{"name": "g", "rules": rules}]}))
    config = {"global": {"evaluation_interval": "1s"}, "rule_files": [str(rule_file)]}
    port = sandbox.reserve.port()
    command = [
        pinned("prometheus"),
        f"--config.file={sandbox.write('prometheus.yaml', yaml.safe_dump(config))}",
        f"--web.config.file={sandbox.write('web.yaml', yaml.safe_dump(guard))}",
        f"--web.listen-address=127.0.0.1:{port}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        "--web.route-prefix=/metrics/one",
    ]
    sandbox.start("prometheus", command, lambda: web.listens(port))
    url = f"https://127.0.0.1:{port}/metrics/one/"
    files = {"ca_file": certificate, "cert_file": certificate, "key_file": key, "password_file": password}
    password.write_text(f"{PASSWORD}\n")
    store = Prometheus(Access(url, username="reader", matchers={"cluster": odd}, **files))

    def both_recorded():
        try:
            return len(store.query("x")) == 2
        except SourceError:
            return False

    wait_for(both_recorded, "the rules to be evaluated")
    assert store.query(store.selector("x")) == [({"__name__": "x", "cluster": odd}, 0.0)]
    password.write_text("wrong")
    with pytest.raises(SourceError, match="answered 401"):
        store.query("x")
    with pytest.raises(SourceError, match="certificate verify failed"):
        Prometheus(Access(url)).query("x")


@pytest.fixture
def stand_in():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.headers)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(server.reply, separators=(",", ":")).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.reply, server.url = [], vector([]), f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def vector(series, **more):
    return {"status": "success", "data": {"resultType": "vector", "result": series}, **more}


def test_a_token_is_read_anew_for_each_query_and_headers_are_sent(stand_in, tmp_path):
    token = tmp_path / "token"
    token.write_text("first\n")
    store = Prometheus(Access(stand_in.url, token_file=token, headers={"X-Scope-OrgID": "team"}))
    store.query("x")
    token.write_text("second")
    store.query("x")
    assert [each["Authorization"] for each in stand_in.seen] == ["Bearer first", "Bearer second"]
    assert stand_in.seen[0]["X-Scope-OrgID"] == "team"


@pytest.mark.parametrize("count", [0, 1, 2, 3, 5000])
def test_a_large_answer_is_decoded_in_pieces_without_losing_a_series(stand_in, count):
    labels = [{"n": f'{number}}},{{"metric":'} for number in range(count)]
    stand_in.reply = vector([{"metric": each, "value": [0, "1.5"]} for each in labels])
    samples = Prometheus(Access(stand_in.url)).query("x")
    assert sorted(sample.labels["n"] for sample in samples) == sorted(each["n"] for each in labels)


def test_decoding_gives_way_every_few_kilobytes(stand_in):
    stand_in.reply = vector([{"metric": {"n": "x" * 1000}, "value": [0, "1"]}] * 200)
    store, samples, seen = Prometheus(Access(stand_in.url)), [], []
    store.give_way = lambda: seen.append(len(samples))
    for piece in store.pieces("x"):
        samples += piece
    assert max(after - before for before, after in zip([0, *seen], [*seen, 200], strict=True)) <= 10


@pytest.mark.parametrize(
    ("reply", "message"),
    [(vector([], warnings=["store down"]), "partial answer: store down"), ("a login page", "instant vector")],
)
def test_a_partial_or_foreign_answer_is_an_error(stand_in, reply, message):
    stand_in.reply = reply
    with pytest.raises(SourceError, match=message):
        Prometheus(Access(stand_in.url)).query("x")


def test_errors_name_the_address_and_never_a_secret(sandbox, stand_in):
    address = sandbox.free_address()
    for access, expected in [
        (Access(f"http://user:s3cret@{address}"), f"cannot reach Prometheus at http://{address}"),
        (Access("user:s3cret@nowhere"), "must look like"),
        (Access(stand_in.url, headers={"X-Key": "s3cret\nmore"}), "characters that HTTP does not allow"),
    ]:
        with pytest.raises(NetschedError, match=expected) as error:
            Prometheus(access).query("x")
        assert "s3cret" not in str(error.value) + repr(access)
