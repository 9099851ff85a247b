"""`netsched learn -f`."""

import base64

import pytest
import yaml

from netsched.cluster.objects.appgroup import parse_group
from netsched_lab import objects
from tests.scorer.commands.support import dependencies, netsched, running, save, service
from tests.support import outside_data


def caller(name="web", **container):
    deployment = objects.deployment(name)
    if isinstance(container.get("env"), dict):
        container["env"] = [{"name": key, "value": value} for key, value in container["env"].items()]
    deployment["spec"]["template"]["spec"]["containers"][0] |= container
    return deployment


def backends(*names):
    return [each for name in names for each in (objects.deployment(name), service(name, port=5432))]


def inside(namespace, items):
    return [item | {"metadata": item["metadata"] | {"namespace": namespace}} for item in items]


@pytest.fixture
def learn(tmp_path):
    return lambda items, *flags: netsched("learn", "-f", save(tmp_path / "app.json", items), "-ojson", *flags)


def calls(ran, weak=False):
    return {call for call, each in dependencies(ran.json).items() if each.get("weak", False) == weak}


def names(ran):
    return [each["name"] for each in ran.json["spec"]["workloads"]]


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def mounting(name, volume, **mount):
    deployment = caller(name, volumeMounts=[{"name": "v", "mountPath": "/etc/app", **mount}])
    deployment["spec"]["template"]["spec"]["volumes"] = [{"name": "v", **volume}]
    return deployment


def test_online_boutique_has_its_fifteen_dependencies_and_its_load_generator():
    manifests = outside_data("online-boutique")
    known = dependencies(yaml.safe_load(outside_data("measured-cluster/appgroup.yaml").read_text()))
    ran = netsched("learn", "-f", manifests)
    assert len(known) == 15
    assert dependencies(yaml.safe_load(ran.out)).keys() == known.keys() | {("loadgenerator", "frontend")}
    assert "shoppingassistantservice" in ran.err
    without = netsched("learn", "-f", manifests, "--exclude=loadgenerator", "-ojson").json
    assert dependencies(without).keys() == known.keys()


@pytest.mark.parametrize(
    ("container", "callees"),
    [
        ({"env": {"X": "db:5432"}}, "db"),
        ({"env": {"DB_HOST": "db"}}, "db"),
        ({"env": {"DB_ADDR": "DB:9999"}}, "db"),
        ({"env": {"X": "http://db"}}, "db"),
        ({"env": {"X": "dns:///db:5432"}}, "db"),
        ({"env": {"X": "db.default.svc.cluster.local."}}, "db"),
        ({"env": {"X": "db.default:5432"}}, "db"),
        ({"env": {"X": "db-0.db.default.svc:5432"}}, "db"),
        ({"env": {"X": "db-0.db:5432"}}, "db"),
        ({"env": {"X": "_sql._tcp.db"}}, "db"),
        ({"args": ["--a=dnssrv+_sql._tcp.db.default.svc,dnssrvnoa+_x._udp.cache.default"]}, "cache db"),
        ({"env": {"X": "dns:///_sql._tcp.db.default", "Y": "dns+cache:1"}}, "cache db"),
        ({"env": {"X": "_sql._tcp.db.example.com"}}, ""),
        ({"env": {"X": "postgres://orders:cache@db:5432/orders?application_name=cache"}}, "db"),
        ({"env": {"X": "jdbc:postgresql://db/orders"}}, "db"),
        ({"env": {"X": "orders:5432@tcp(db:5432)/cache"}}, "db"),
        ({"env": {"X": "host=db user=cache dbname=orders"}}, "db"),
        ({"env": {"X": "Server=db;Database=orders"}}, "db"),
        ({"env": {"X": '{"host": "db", "name": "orders"}'}}, "db"),
        ({"env": {"X": "mongodb://db:5432,cache:5432/orders"}}, "cache db"),
        ({"env": {"BROKERS": "db, cache"}}, "cache db"),
        ({"env": {"NAME": "db", "X": "$(NAME):5432"}}, "db"),
        ({"env": {"X": "db.$(POD_NAMESPACE).svc"}}, "db"),
        ({"env": {"JAVA_OPTS": "-Xmx1g -Dstore.host=db -Dprofile=orders"}}, "db"),
        ({"args": ["--store=db:5432", "--table=orders"]}, "db"),
        ({"args": ["--db-host", "db", "--name", "orders"]}, "db"),
        (
            {"command": ["sh", "-c", "exec app -h $DB_SERVICE_HOST && curl -s http://cache/orders"]},
            "cache db",
        ),
        ({"command": ["sh", "-c", "until nc -z db 5432; do sleep 20; done; echo cache 20"]}, "db"),
        ({"env": {"DB_NAME": "orders", "OTEL_SERVICE_NAME": "db", "MODE": "cache"}}, ""),
        ({"env": {"SIDECAR_IMAGE": "db:16"}}, ""),
        ({"env": {"URL": "https://db.example.com:5432/orders", "API_HOST": "example.db.io"}}, ""),
        ({"env": {"URL": "db://localhost", "X": "db-replica:5432", "Y": "my_db:5432"}}, ""),
        ({"env": {"X": "db.staging.svc:5432"}}, ""),
        ({"env": {"X": "orders:@tcp(db)/cache"}}, "db"),
        ({"command": ["python", "-c", "@cache\ndef page(): ..."]}, ""),
        ({"args": ["serve", "orders", "/etc/db"]}, ""),
        ({"env": {"ADVERTISED_URL": "http://web"}}, ""),
    ],
)
def test_what_counts_as_an_address(learn, container, callees):
    anchor = caller("anchor", env={"X": "http://web"})
    ran = learn([caller(**container), service("web"), anchor, *backends("db", "cache", "orders")])
    assert " ".join(callee for name, callee in sorted(dependencies(ran.json)) if name == "web") == callees


def test_config_maps_and_secrets_are_read_and_no_secret_is_printed(learn):
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"HOST": "cache"}}
    values = {"url": "postgres://app:hunter2@db/x", "other": "https://hunter2"}
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": data}
    web = caller(
        env=[{"name": key, "valueFrom": {"secretKeyRef": {"name": "s", "key": key}}} for key in values],
        envFrom=[{"configMapRef": {"name": "c"}}, {"configMapRef": {"name": "elsewhere"}}],
        args=["$(other)"],
    )
    ran = learn([web, config, secret, *backends("db", "cache")])
    assert calls(ran) == {("web", "db"), ("web", "cache")}
    assert "ConfigMap elsewhere" in ran.err
    assert "hunter2" not in ran.out + ran.err


def test_a_service_leads_to_the_workloads_that_it_selects_whatever_their_names(learn):
    versions = [objects.deployment(f"api-{version}") for version in ("v1", "v2")]
    for each in versions:
        each["spec"]["template"]["metadata"]["labels"]["tier"] = "api"
    ran = learn(
        [caller(env={"X": "http://backend"}), service("backend", selector={"tier": "api"}), *versions]
    )
    assert dependencies(ran.json).keys() == {("web", "api-v1"), ("web", "api-v2")}


def test_a_workload_of_another_namespace_is_pinned_to_it(learn):
    alias = service("ledger", selector={}, type="ExternalName", externalName="db.data.svc.cluster.local")
    shop = inside("shop", [caller(env={"A": "db:5432", "B": "http://ledger"}), alias, *backends("db")])
    items = [*shop, *inside("data", backends("db"))]
    group = parse_group(learn(items).json)
    assert group.name == "shop"
    assert {name: each.namespace for name, each in group.workloads.items()} == {
        "db.data": "data",
        "db": "",
        "web": "",
    }
    assert dependencies(learn(items, "-n", "shop").json).keys() == {("web", "db")}


def test_diff_against_manifests_sees_only_which_dependencies_exist(learn):
    calls = [{"name": "db", "weight": 9}, {"name": "cache"}]
    applied = objects.appgroup(
        "shop", [{"name": "web", "dependencies": calls}, {"name": "db"}, {"name": "cache"}]
    )
    ran = learn([caller(env={"X": "db:5432"}), *backends("db", "cache"), applied], "--diff", "-oyaml")
    assert ran.code == 1
    assert [line.split()[:4] for line in ran.out.splitlines()[1:]] == [["gone", "web", "→", "cache"]]


def test_a_workload_with_more_dependencies_than_a_group_allows_keeps_a_valid_group(learn):
    names = [f"w{number}" for number in range(105)]
    ran = learn([caller(env={"HOSTS": ",".join(names)}), *backends(*names)])
    assert len(parse_group(ran.json).dependencies) == 100
    assert len(parse_group(ran.json).workloads) == 106
    assert "left out the 5 lightest" in ran.err


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([caller("Wéb")], "Deployment Wéb: metadata.name: a name has only"),
        ([service("db")], "no Deployment, StatefulSet or the like"),
        (
            [caller(envs=[])],
            "Deployment web: spec.template.spec.containers[0].envs: unknown field; did you mean 'env'",
        ),
        ([caller(args="--db=db:5432")], "containers[0].args: expected array"),
        ([service("db") | {"kind": "Servise"}], "did you mean 'Service'"),
    ],
)
def test_bad_input_is_named(learn, items, message):
    ran = learn(items)
    assert (ran.code, ran.out) == (1, "")
    assert message in ran.err


def test_it_needs_a_source():
    assert "give --namespace" in netsched("learn").err


@pytest.mark.parametrize(
    ("text", "callees"),
    [
        ("upstream a {\n  server db:5432;\n  # server cache:5432;\n}", {"db"}),
        ("location /orders {\n  proxy_pass http://cache/;\n}", {"cache"}),
        ('{\n  "cache": {"addr": "db", "name": "orders"}\n}', {"db"}),
        ("[store]\nhost = db\ndatabase = orders\n", {"db"}),
        ("orders:\n  targets: ['db:5432', 'cache:5432']\n", {"db", "cache"}),
    ],
)
def test_mounted_files_are_read(learn, text, callees):
    web = mounting("web", {"configMap": {"name": "c"}})
    ran = learn([web, config_map("c", file=text), *backends("db", "cache", "orders")])
    assert calls(ran) == {("web", callee) for callee in callees}


@pytest.mark.parametrize(
    ("volume", "mount"),
    [
        ({"configMap": {"name": "c", "items": [{"key": "a", "path": "x"}]}}, {}),
        ({"configMap": {"name": "c"}}, {"subPath": "a"}),
        (
            {"projected": {"sources": [{"configMap": {"name": "c", "items": [{"key": "a", "path": "x"}]}}]}},
            {},
        ),
    ],
)
def test_only_the_keys_that_are_mounted_count(learn, volume, mount):
    config = config_map("c", a="url: http://db", b="url: http://cache")
    assert calls(learn([mounting("web", volume, **mount), config, *backends("db", "cache")])) == {
        ("web", "db")
    }


def test_a_shared_list_of_addresses_is_weak_evidence_unless_a_key_is_asked_for(learn):
    book = config_map("book", DB="db:5432", CACHE="cache:5432")
    web = caller(envFrom=[{"configMapRef": {"name": "book"}}], args=["--store=$(DB)"])
    api = caller("api", envFrom=[{"configMapRef": {"name": "book"}}])
    ran = learn([book, web, api, *backends("db", "cache")])
    assert calls(ran) == {("web", "db")}
    assert calls(ran, weak=True) == {("web", "cache"), ("api", "db"), ("api", "cache")}
    assert dependencies(ran.json)["api", "db"]["weight"] == 0.5


def test_copies_of_one_file_are_shared_too(learn):
    items = [mounting(name, {"configMap": {"name": name}}) for name in ("web", "api")]
    items += [config_map(name, file="a: db:5432\nb: cache:5432") for name in ("web", "api")]
    ran = learn([*items, *backends("db", "cache")])
    assert (calls(ran), len(calls(ran, weak=True))) == (set(), 4)


@pytest.mark.parametrize(("others", "weak"), [((), True), (("a", "b", "c"), False)])
def test_one_address_is_weak_only_if_most_workloads_take_it(learn, others, weak):
    takers = [caller(name, envFrom=[{"configMapRef": {"name": "c"}}]) for name in ("web", "api")]
    ran = learn([config_map("c", DB="db:5432"), *takers, *backends("db", *others)])
    assert calls(ran, weak) == {("web", "db"), ("api", "db")}


def policy(labels, **rules):
    spec = {"podSelector": {"matchLabels": labels}, **rules}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "p"},
        "spec": spec,
    }


def test_network_policies_name_calls_and_broad_ones_only_hint(learn):
    def peers(*labels):
        return [{"podSelector": {"matchLabels": each}} for each in labels]

    jobs = [caller("mail"), caller("sms")]
    for each in jobs:
        each["spec"]["template"]["metadata"]["labels"]["tier"] = "jobs"
    policies = [
        policy({"app": "db"}, ingress=[{"from": peers({"app": "web"}, {"tier": "jobs"}, {})}]),
        policy(
            {"app": "web"}, egress=[{"to": [*peers({"app": "cache"}), {"ipBlock": {"cidr": "10.0.0.0/8"}}]}]
        ),
        policy(None, ingress=[{"from": peers({"app": "cache"})}]),
    ]
    ran = learn([caller(), *jobs, *backends("db", "cache"), *policies])
    assert calls(ran) == {("web", "db"), ("web", "cache")}
    assert calls(ran, weak=True) == {("mail", "db"), ("sms", "db")}


@pytest.mark.parametrize(
    ("value", "replicas", "peers"),
    [
        ("server.1=zk-0.zk-hs:2888:3888", 3, True),
        ("1@zk-1.zk-hs.default.svc:2888", 3, True),
        ("http://$(POD_NAME).zk-hs:2380", 3, True),
        ("zk-0.zk-hs:2888", 1, False),
        ("http://zk", 3, False),
    ],
)
def test_a_statefulset_calls_its_peers(learn, value, replicas, peers):
    zk = caller("zk", env={"X": value}) | {"kind": "StatefulSet"}
    zk["spec"] |= {"replicas": replicas, "serviceName": "zk-hs"}
    ran = learn([zk, service("zk"), service("zk-hs", "zk", 2888, clusterIP="None")])
    assert calls(ran, weak=True) == ({("zk", "zk")} if replicas > 1 and not peers else set())
    assert (names(ran), calls(ran)) == (["zk"], {("zk", "zk")} if peers else set())


def test_with_no_known_calls_all_may_call_all(learn):
    ran = learn([caller(), *backends("db", "cache")])
    assert (names(ran), calls(ran), len(calls(ran, weak=True))) == (["cache", "db", "web"], set(), 6)
    assert "no calls are known at all" in ran.err
    assert parse_group(ran.json).objective == "Latency"


def test_a_workload_with_no_known_calls_stays_and_the_known_calls_are_kept(learn):
    ran = learn([caller(env={"X": "db:5432"}), *backends("db", "idle")])
    assert (calls(ran), calls(ran, weak=True)) == ({("web", "db")}, {("idle", "db"), ("idle", "web")})


def test_too_many_workloads_still_give_a_valid_group_and_the_rest_are_named(learn):
    ran = learn([caller(f"w{number:03}") for number in range(502)])
    assert len(parse_group(ran.json).workloads) == 500
    assert len(dependencies(ran.json)) <= 2000
    assert "at most 500 workloads: w500, w501" in ran.err


def test_any_owner_with_a_template_is_a_workload_and_jobs_are_named_or_kept(learn):
    rollout = caller("api", env={"X": "db:5432"}) | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    old = caller("old", env={"X": "db:5432"}) | {"apiVersion": "v1", "kind": "ReplicationController"}
    old["spec"]["selector"] = {"app": "old"}
    job = caller("migrate", env={"X": "db:5432"}) | {"apiVersion": "batch/v1", "kind": "Job"}
    items = [rollout, old, job, caller("db") | {"kind": "DaemonSet"}, *backends("db")]
    ran = learn(items)
    assert calls(ran) == {("api", "db"), ("old", "db")}
    assert "Job migrate; --include keeps one" in ran.err
    assert "same name: DaemonSet db" in ran.err
    assert ("migrate", "db") in calls(learn(items, "--include=migrate"))
    assert "no workload migrat; did you mean 'migrate'" in learn(items, "--include=migrat").err


def test_an_operators_pods_are_a_workload(learn):
    pods = [objects.pod(f"pg-{n}", "pg") for n in range(2)]
    for pod, role in zip(pods, ("primary", "replica"), strict=True):
        pod["metadata"]["labels"] |= {"role": role, "version": "16"}
        pod["metadata"]["ownerReferences"] = [{"kind": "Cluster", "name": "pg", "controller": True}]
    ran = learn([caller(env={"X": "http://pg"}), service("pg"), *pods])
    assert (calls(ran), ran.json["spec"]["workloads"][0]["selector"]) == ({("web", "pg")}, "app=pg")


def test_a_chart_that_states_its_namespace_only_here_and_there_is_one_application(learn):
    items = [caller(name, env={"X": "db:5432"}) for name in ("web", "api")] + inside("shop", backends("db"))
    ran = learn(items)
    assert (ran.json["metadata"]["name"], calls(ran)) == ("shop", {("web", "db"), ("api", "db")})


@pytest.mark.parametrize(
    ("hosts", "home", "callees"),
    [
        ("db.shop.svc.cluster.local cache.shop.svc", "shop", "cache db"),
        ("db-0.db.shop.svc cache.shop.svc mail.shop.svc dns.kube-system.svc", "shop", "cache db"),
        ("db.default.svc cache.default.svc", "default", "cache db"),
        ("db.data.svc cache", "default", "cache"),
        ("db.data.svc cache.data.svc queue.data.svc search.data.svc", "default", ""),
        ("db.internal cache.internal", "default", ""),
    ],
)
def test_a_chart_may_state_its_namespace_only_in_its_addresses(learn, hosts, home, callees):
    text = "\n".join(f"host: {host}:5432" for host in hosts.split())
    items = [mounting("web", {"configMap": {"name": "c"}}), config_map("c", file=text)]
    ran = learn([*items, *backends("db", "cache")])
    assert (ran.json["metadata"]["name"], calls(ran)) == (home, {("web", each) for each in callees.split()})


def test_the_namespace_is_not_taken_from_a_secret(learn):
    secret = config_map("s") | {"kind": "Secret", "stringData": {"X": "db.hidden.svc,cache.hidden.svc"}}
    ran = learn([caller(envFrom=[{"secretRef": {"name": "s"}}]), secret, *backends("db", "cache")])
    assert "hidden" not in ran.out + ran.err


@pytest.mark.parametrize(
    ("value", "unanswered"),
    [
        ("traces.monitoring.svc.cluster.local", "traces.monitoring.svc.cluster.local"),
        ("app:word@ledger:5432", "ledger"),
        ("amqp://queue", "queue"),
        ("HIGH:!MD5:@STRENGTH", ""),
        ("@daily", ""),
        (".default.svc.cluster.local", ""),
    ],
)
def test_a_note_names_the_addresses_that_nothing_answers_and_no_other_words(learn, value, unanswered):
    ran = learn([caller(env={"X": value})])
    assert ran.err.partition("no workload here answers them: ")[2].partition("\n")[0] == unanswered


def test_min_zones_is_never_below_what_runs(learn):
    def min_zones(items):
        return {name: each.min_zones for name, each in parse_group(learn(items).json).workloads.items()}

    app = [caller(env={"X": "db:5432"}), *backends("db")]
    nodes = [objects.node(zone, zone) for zone in "abcd"]
    assert min_zones([*app, *nodes, *running({"web": "abcd", "db": "aab"})]) == {"web": 4, "db": None}
    assert min_zones(app) == {"web": None, "db": None}


def test_outside_addresses_are_suggested_and_never_turned_on(learn):
    env = {
        "DB_HOST": "orders.rds.example.com",
        "DB_PORT": "3307",
        "A": "redis://u:hunter2@10.1.2.3/0",
        "B": "http://ledger",
        "C_URL": "http://169.254.169.254/latest",
        "D_ADDR": "127.0.0.1:80",
        "E": "see https://docs.example.com",
    }
    web = caller(env=env, envFrom=[{"secretRef": {"name": "s"}}])
    secret = config_map("s") | {"kind": "Secret", "stringData": {"X": "postgres://hidden.example.com"}}
    ran = learn([web, secret, service("ledger", selector={}, externalName="ledger.example.com")])
    assert [line.split(",")[0].strip() for line in ran.err.splitlines() if line.startswith("  ")] == [
        "10.1.2.3:6379",
        "an address in Secret s",
        "ledger.example.com:80",
        "orders.rds.example.com:3307",
    ]
    assert names(ran) == ["web"]
    assert "hunter2" not in ran.err


def test_names_that_look_like_other_values_are_printed_as_names(tmp_path):
    file = save(tmp_path / "app.json", [caller(name) for name in ("y", "1234e56", "on")])
    printed = netsched("learn", "-f", file).out
    assert all(f"name: '{name}'" in printed for name in ("y", "1234e56", "on"))


def test_with_no_files_and_no_mesh_the_cluster_is_read(lab):
    lab.api.apply([objects.node(zone, zone) for zone in "abc"])
    web = mounting("web", {"configMap": {"name": "c"}})
    pods = [objects.pod(f"db-{zone}", "db", nodeName=zone) for zone in "abc"]
    lab.cluster.create_namespace("live")
    lab.api.apply([web, config_map("c", file="host: store"), objects.deployment("db"), *pods], "live")
    lab.api.apply([service("store", "db")], "live")
    ran = netsched("learn", "-n", "live", "-ojson", f"--kubeconfig={lab.cluster.kubeconfig}")
    assert (names(ran), calls(ran)) == (["db", "web"], {("web", "db")})
    assert parse_group(ran.json).min_zones["db"] == 3
    lab.api.create(ran.json)
