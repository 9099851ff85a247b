"""The one module that talks to Prometheus, or to anything with its query API."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec

from netsched.model.errors import InputError, SourceError

# Decoding holds the interpreter's lock, so a large reply is decoded in pieces of about this size.
_PIECE = 8 << 10
# No string can hold this: its quotes would be escaped.
_BETWEEN_SERIES = b'},{"metric":'
_LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")


class Sample(NamedTuple):
    labels: dict[str, str]
    value: float


@dataclass(frozen=True)
class Access:
    """How to reach Prometheus. Secret files are read for every query, so they may rotate."""

    url: str = field(repr=False)
    token_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    matchers: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 30.0


class _Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    value: tuple[float, str]


class _Data(msgspec.Struct):
    resultType: str
    result: list[_Series]


class _Reply(msgspec.Struct):
    status: str
    data: _Data
    warnings: list[str] | None = None
    isPartial: bool = False


_PIECES = msgspec.json.Decoder(list[_Series])


def quoted(text: str) -> str:
    """A PromQL string that holds exactly this text."""
    return json.dumps(text, ensure_ascii=False)


class Prometheus:
    def __init__(self, access: Access) -> None:
        import requests
        from prometheus_api_client import PrometheusConnect
        from urllib3.util import Retry

        self._access = access
        # Called between the pieces of a large reply. A server holds it up while it has more urgent work.
        self.give_way: Callable[[], None] = lambda: None
        self.url, self._login = _split_url(access.url)
        _check(access)
        session = requests.Session()
        session.hooks["response"].append(self._intercept)
        if access.ca_file:
            session.verify = str(access.ca_file)
            # Or REQUESTS_CA_BUNDLE would win over the flag.
            session.trust_env = False
        if access.cert_file:
            session.cert = (str(access.cert_file), str(access.key_file or access.cert_file))
        self._client = PrometheusConnect(self.url, session=session, retry=Retry(0, read=False))

    def selector(self, metric: str, *terms: str) -> str:
        """The metric with the configured matchers, and further terms that are already PromQL."""
        matchers = [f"{name}={quoted(value)}" for name, value in self._access.matchers.items()]
        return f"{metric}{{{','.join([*matchers, *terms])}}}" if matchers or terms else metric

    def query(self, expression: str, at: float | None = None) -> list[Sample]:
        """An instant query. A partial answer is an error; NaN and infinite values are passed on."""
        return [sample for piece in self.pieces(expression, at) for sample in piece]

    def pieces(self, expression: str, at: float | None = None) -> Iterator[list[Sample]]:
        """The same in small batches, so that a large answer is never whole in memory as objects."""
        body = self._fetch(expression, at)
        start, end = body.find(_BETWEEN_SERIES), body.rfind(_BETWEEN_SERIES)
        try:
            # With the middle cut out, what remains is a small and complete reply.
            reply = msgspec.json.decode(body[:start] + body[end:], type=_Reply)
            if reply.warnings or reply.isPartial:
                raise self._error(f"gave a partial answer: {'; '.join(reply.warnings or ['isPartial'])}")
            yield _samples(reply.data.result)
            while start < end:
                self.give_way()
                stop = body.find(_BETWEEN_SERIES, min(start + _PIECE, end))
                yield _samples(_PIECES.decode(b"[" + body[start + 2 : stop + 1] + b"]"))
                start = stop
        except ValueError as error:
            raise self._error(f"did not answer with an instant vector: {error}") from None

    def _fetch(self, expression: str, at: float | None) -> bytes:
        import requests
        from urllib3.exceptions import HTTPError

        # Thanos would otherwise leave out a store that is down.
        params: dict[str, Any] = {"partial_response": "false", **({} if at is None else {"time": at})}
        self._client.headers, self._client.auth = self._credentials()
        try:
            body: bytes = self._client.custom_query(expression, params, timeout=self._access.timeout)
        except requests.Timeout:
            raise self._error(f"did not answer within {self._access.timeout:g}s") from None
        except (requests.exceptions.InvalidHeader, UnicodeError):
            # The library's own message quotes the value.
            raise InputError("a Prometheus header or token has characters that HTTP does not allow") from None
        except (OSError, HTTPError) as error:
            cause: BaseException = error
            while deeper := cause.__cause__ or cause.__context__:
                cause = deeper
            raise SourceError(f"cannot reach Prometheus at {self.url}: {cause}") from None
        return body

    def _intercept(self, response: Any, **_: Any) -> None:
        """Hand the client the undecoded body: its own decoding is slow and drops the warnings."""
        if response.is_redirect:
            return
        # A socket timeout does not end an answer that trickles.
        deadline = time.monotonic() + self._access.timeout
        chunks = []
        while chunk := response.raw.read1(1 << 16, decode_content=True):
            chunks.append(chunk)
            if time.monotonic() > deadline:
                response.close()
                raise self._error(f"did not finish its answer within {self._access.timeout:g}s")
        body = b"".join(chunks)
        if response.status_code != 200:
            raise self._error(f"answered {response.status_code}: {_complaint(response, body)}", response)
        response.json = lambda: {"data": {"result": body}}

    def _credentials(self) -> tuple[dict[str, str], tuple[bytes, bytes] | None]:
        access = self._access
        headers = dict(access.headers)
        if access.token_file:
            headers["Authorization"] = f"Bearer {_secret(access.token_file)}"
        username, password = self._login
        username = access.username or username
        password = _secret(access.password_file) if access.password_file else password
        return headers, (username.encode(), password.encode()) if username else None

    def _error(self, what: str, response: Any = None) -> SourceError:
        status = None if response is None else response.status_code
        return SourceError(f"Prometheus at {self.url} {what}", status)


def _samples(series: list[_Series]) -> list[Sample]:
    return [Sample(each.metric, float(each.value[1])) for each in series]


def _complaint(response: Any, body: bytes) -> str:
    """Only Prometheus' own error text: a proxy's page may echo the credentials."""
    if response.status_code in (401, 403):
        return "it wants other credentials (--prometheus-token-file, --prometheus-username)"
    try:
        return str(json.loads(body)["error"])[:300]
    except (ValueError, KeyError, TypeError):
        return f"{response.reason}" + ("; check the URL's path" if response.status_code == 404 else "")


def _split_url(url: str) -> tuple[str, tuple[str, str]]:
    """The address without credentials, which is safe to log, and the credentials."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        shown = url.rpartition("@")[2]
        raise InputError(f"--prometheus-url must look like http://HOST:PORT[/PREFIX], not {shown!r}")
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return address, (unquote(parts.username or ""), unquote(parts.password or ""))


def _check(access: Access) -> None:
    for path in (access.token_file, access.password_file, access.ca_file, access.cert_file, access.key_file):
        if path and not path.is_file():
            raise InputError(f"{path}: no such file")
    if access.key_file and not access.cert_file:
        raise InputError("--prometheus-key-file needs --prometheus-cert-file")
    if access.token_file and access.username:
        raise InputError("give --prometheus-token-file or --prometheus-username, not both")
    for name in access.matchers:
        if not _LABEL_NAME.fullmatch(name):
            raise InputError(f"--prometheus-matcher: {name!r} is not a label name")


def _secret(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', 'not UTF-8 text')}") from None
