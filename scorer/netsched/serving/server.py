"""The routes, background loops and lifetime that the servers have."""

import asyncio
import gc
import io
import logging
import signal
import socket
import ssl
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple

import msgspec
import uvicorn
from fastapi import FastAPI, Request, Response
from prometheus_client import (
    CollectorRegistry,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector
from starlette.requests import ClientDisconnect

from netsched.cluster.api.cache import Watches
from netsched.errors import InputError
from netsched.interpreter import Priority, run_at
from netsched_alerts import names

log = logging.getLogger(__name__)

# Longer than Go's client keeps an idle connection, or the scheduler would write into a closing one.
KEEP_ALIVE_SECONDS = 120
_LARGE_BYTES = 1 << 20
_READ_SECONDS = 30
_large_body = asyncio.Lock()
# The classic text format, which every Prometheus reads.
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Collected(Collector):
    """Metrics built at scrape time, so that what has gone is simply absent."""

    def __init__(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self._collect = collect

    def collect(self) -> Iterable[Metric]:
        return self._collect()


def new_registry(watches: Watches) -> CollectorRegistry:
    def failures() -> Iterator[Metric]:
        family = CounterMetricFamily(
            names.WATCH_FAILURES, "Lists and watches that failed.", labels=["resource"]
        )
        for resource, count in sorted(watches.failures.items()):
            family.add_metric([resource], count)
        yield family

    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(Collected(failures))
    return registry


class TooLarge(InputError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the request is larger than the limit of {limit >> 20} MiB")


@asynccontextmanager
async def body_of(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Large bodies are read and answered one at a time, so that many at once cannot exhaust the memory."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLarge(limit)
    async with AsyncExitStack() as held:
        body = io.BytesIO()
        try:
            async with asyncio.timeout(_READ_SECONDS):
                async for chunk in request.stream():
                    if body.tell() <= _LARGE_BYTES < body.tell() + len(chunk):
                        await held.enter_async_context(_large_body)
                    body.write(chunk)
                    if body.tell() > limit:
                        raise TooLarge(limit)
        except (ClientDisconnect, TimeoutError):
            raise InputError("the request was cut off") from None
        yield body.getvalue()


def json_response(content: Any, status: int = 200) -> Response:
    body = content if isinstance(content, bytes) else msgspec.json.encode(content)
    return Response(body, status, media_type="application/json")


def refusal(status: int, problem: str) -> Response:
    return json_response({"error": problem}, status)


def add_health_routes(app: FastAPI, registry: CollectorRegistry, not_ready: Callable[[], str]) -> None:
    """`not_ready` gives the reason, or nothing once the server is ready."""

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=_METRICS_TYPE)

    @app.get("/healthz")
    async def healthz() -> Response:
        return Response("ok\n", media_type="text/plain")

    @app.get("/readyz")
    async def readyz() -> Response:
        reason = not_ready()
        return Response(f"{reason or 'ok'}\n", 503 if reason else 200, media_type="text/plain")


def new_app(title: str) -> FastAPI:
    # The interactive pages load scripts from the internet.
    return FastAPI(title=title, docs_url=None, redoc_url=None, openapi_url=None)


class Port(NamedTuple):
    app: FastAPI
    listener: socket.socket
    tls: ssl.SSLContext | None = None


def serve(start: Callable[[threading.Event], None], main: Port, *others: Port) -> None:
    """Start the background work and answer requests until SIGTERM or SIGINT."""
    # A full collection holds the interpreter, and would otherwise walk every imported module each time.
    gc.collect()
    gc.freeze()
    stop, (server, *beside) = threading.Event(), map(_uvicorn, (main, *others))

    def finish(*_: object) -> None:
        server.should_exit = True

    # uvicorn raises the signal again when it is done; with a handler of our own the exit status is 0.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, finish)
    run_at(Priority.BACKGROUND)
    start(stop)
    run_at(Priority.REQUESTS)
    for each, port in zip(beside, others, strict=True):
        # Not a daemon: uvloop crashes the process if it wakes after the interpreter has ended.
        threading.Thread(target=each.run, args=([port.listener],)).start()
    log.info("%s is listening on port %d", main.app.title, main.listener.getsockname()[1])
    try:
        server.run([main.listener])
    finally:
        stop.set()
        for each in beside:
            each.should_exit = True
    log.info("%s has stopped", main.app.title)


def _uvicorn(port: Port) -> uvicorn.Server:
    config = uvicorn.Config(
        port.app,
        log_config=None,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=5,
    )
    # uvicorn itself takes a certificate only from files, and only once.
    config.load()
    config.ssl = port.tls
    return uvicorn.Server(config)
