"""A second application, of Debian's own servers, which keep their connections.

An nginx in another namespace is its ingress. Behind that, nginx asks memcached, and Redis through Webdis.
A replica follows that Redis through a headless Service.
"""

import json
from dataclasses import dataclass

from netsched_lab import objects, slices, web
from netsched_lab.api import Object
from netsched_lab.real import images, service
from netsched_lab.real.lab import RealLab
from netsched_lab.real.users import Users
from netsched_lab.waiting import wait_for

NAMESPACE, INGRESS = "wiki", "ingress"
# Between its pods. The wire tells it from the shop by this.
PORT = 8081
CALLS = {
    (f"{INGRESS}/nginx", f"{NAMESPACE}/web"),
    (f"{NAMESPACE}/web", f"{NAMESPACE}/memcached"),
    (f"{NAMESPACE}/web", f"{NAMESPACE}/webdis"),
    (f"{NAMESPACE}/webdis", f"{NAMESPACE}/redis"),
    (f"{NAMESPACE}/replica", f"{NAMESPACE}/redis"),
}

_NGINX = """
daemon off; pid /tmp/pid; error_log stderr; events {}
http {
    access_log off; proxy_http_version 1.1; proxy_set_header Connection "";
    client_body_temp_path /tmp/a; proxy_temp_path /tmp/b; fastcgi_temp_path /tmp/c;
    uwsgi_temp_path /tmp/d; scgi_temp_path /tmp/e;
    %s
}
"""
_FRONT = f"""
upstream web {{ server web.{NAMESPACE}:{PORT}; keepalive 8; }}
server {{ listen {service.PORT}; location / {{ proxy_pass http://web; }} }}
"""
_WEB = f"""
upstream cache {{ server memcached:{PORT}; keepalive 8; }}
upstream store {{ server webdis:{PORT}; keepalive 8; }}
server {{
    listen {PORT};
    location / {{ set $memcached_key $uri; memcached_pass cache; error_page 404 = /store; }}
    location /store {{ proxy_pass http://store/SET/page/{"x" * 500}; }}
}}
"""
_WEBDIS = {"redis_host": "redis", "redis_port": PORT, "http_port": PORT, "threads": 1, "logfile": "/dev/null"}
_REDIS = f"port {PORT}\nprotected-mode no\nsave ''\ndir /tmp\n"


@dataclass(frozen=True)
class _Server:
    name: str
    command: str
    config: str = ""
    replicas: int = 1
    namespace: str = NAMESPACE
    headless: bool = False


# Callees first: these servers look a name up once.
_TIERS = (
    (
        _Server("redis", "redis-server /tmp/conf", _REDIS, headless=True),
        _Server("memcached", f"memcached --port={PORT} --threads=1"),
    ),
    (
        _Server("replica", "redis-server /tmp/conf", f"{_REDIS}replicaof redis {PORT}\n"),
        _Server("webdis", "webdis /tmp/conf", json.dumps(_WEBDIS), replicas=2),
    ),
    (_Server("web", "nginx -e stderr -c /tmp/conf", _NGINX % _WEB, replicas=2),),
    (_Server("nginx", "nginx -e stderr -c /tmp/conf", _NGINX % _FRONT, replicas=2, namespace=INGRESS),),
)


def image() -> str:
    """Call it before the nodes start."""
    return images.debian("wiki", "memcached", "nginx-light", "redis-server", "webdis")


class Wiki:
    def __init__(self, lab: RealLab) -> None:
        for namespace in (NAMESPACE, INGRESS):
            lab.cluster.create_namespace(namespace)
        for tier in _TIERS:
            for server in tier:
                lab.api.apply([_service(server), _deployment(server)], server.namespace)
            lab.wait_rolled_out(tier[0].namespace, timeout=90)
        ingress = lab.api.request("GET", lab.api.path("Service", INGRESS, "nginx"))
        self._address = ingress["spec"]["clusterIP"]
        wait_for(lambda: web.answers(f"http://{self._address}:{service.PORT}/"), "the wiki to answer")

    def users(self, per_second: float) -> Users:
        return Users([self._address], per_second)


def _port(server: _Server) -> int:
    return service.PORT if server.namespace == INGRESS else PORT


def _service(server: _Server) -> Object:
    headless = {"clusterIP": "None"} if server.headless else {}
    return slices.service(server.name, _port(server), **headless)


def _deployment(server: _Server) -> Object:
    made = objects.deployment(
        server.name, server.replicas, cpu="10m", enableServiceLinks=False, terminationGracePeriodSeconds=2
    )
    made["spec"]["template"]["spec"]["containers"][0] |= {
        "image": image(),
        "command": ["sh", "-c", f'printf %s "$0" > /tmp/conf; PATH=$PATH:/usr/sbin; exec {server.command}'],
        "args": [server.config],
        "readinessProbe": {"tcpSocket": {"port": _port(server)}, "periodSeconds": 1},
    }
    return made
