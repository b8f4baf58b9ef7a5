"""The limits of the running service: its clients, its queues and its jobs."""

import contextlib
import itertools
import json
import re
import select
import socket

import lab
import pytest
from caps import FAR, KIB, MIB, complaints, long_only, policy, require_refusal, words
from operators import KINDS
from operators.story import explained

EVERY_JOB = {"selector": "team=research", "warmup": "0s", "scale_interval": "0s"}


def test_the_control_socket(cluster, capped):
    def connect():
        client = clients.enter_context(socket.socket(socket.AF_UNIX))
        client.connect(str(capped.socket))
        return client

    def ask(size):
        client = connect()
        with contextlib.suppress(ConnectionError):  # a refusal may come before all is sent
            client.sendall(b'{"command": "status"}'.ljust(size) + b"\n")
        return json.loads(client.makefile().readline())

    capped.start({"kubernetes": cluster.config(), **policy()})
    with contextlib.ExitStack() as clients:
        assert "refused" not in ask(64 * KIB)
        assert "64 KiB" in ask(64 * MIB)["refused"]
    with contextlib.ExitStack() as clients:
        for _ in range(500):
            connect()
        assert "refused" not in ask(0)
        for _ in range(400):
            connect()
        assert "too many clients" in ask(0)["refused"]
    capped.wait_ready()


@long_only
def test_holds_and_pauses_by_command(cluster, capped):
    def hold(*options):
        return capped.cli("hold", "bert", "--min", 1, *options, status=None)

    def ask(command, **arguments):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(capped.socket))
            client.sendall(json.dumps({"command": command, **arguments}).encode() + b"\n")
            return json.loads(client.makefile().readline())

    cluster.create(lab.stateful_set("bert", 1))
    capped.start({"kubernetes": cluster.config(), **policy(**EVERY_JOB)})
    assert hold("--for", "3650d", "--reason", "r" * 200).returncode == 0
    assert "200 bytes" in hold("--for", "1h", "--reason", "r" * 2000).stderr
    assert "ten years" in hold("--for", "36500d").stderr
    assert "ten years" in hold("--until", "2200-01-01T00:00:00Z").stderr

    results = [ask("hold", job="bert", min=1, **{"for": "1h"}) for _ in range(1, FAR * 400)]
    assert ["refused" in result for result in results] == [False] * 399 + [True] * (FAR - 1) * 400
    require_refusal(hold("--for", "1h"), "400", status=1)
    # A shorter pause does not replace a longer one, so these add up.
    results = [ask("pause", **{"for": f"{hours}h"}) for hours in range(FAR * 400, 0, -1)]
    assert "refused" not in results[0] and "400" in results[-1]["refused"]
    assert not ask("pause").get("refused") and len(ask("pauses")["pauses"]) == 1
    capped.restart()
    assert capped.cli("hold", "--list").stdout.count("bert") == 400


def reload_with(agent, **keys):
    agent.config["policies"][0].update(keys)
    agent.configure(agent.config)
    agent.cli("reload")


@long_only
def test_the_alert_queue(cluster, webhook, capped):
    """In a dry run, each reload makes every job rehearse another resize."""
    jobs, rounds = 250, itertools.count(1)

    def queue():
        return capped.json("status")["alerts"]["receivers"][0]

    def raise_alerts(total):
        while (before := queue()["queued"] + queue()["dropped"]) < total:
            reload_with(capped, rules=[{"name": "r", "for": "0s", "scale": str(next(rounds))}])
            lab.wait_for(lambda: (now := queue())["queued"] + now["dropped"] >= before + jobs,
                         "an alert for each job")

    for number in range(jobs):
        cluster.create(lab.stateful_set(f"job{number}", 0))
    webhook.reply = lab.Reply(status=503)
    capped.start({"kubernetes": cluster.config(), **policy(**EVERY_JOB, min=0, max=1000),
                  "alerts": [{"name": "ops", "url": webhook.url, "secret": webhook.secret,
                              "reasons": ("rule",)}]})
    raise_alerts(5000)
    assert (queue()["queued"], queue()["dropped"]) == (5000, 0)
    raise_alerts(FAR * 5000)
    assert (queue()["queued"], queue()["dropped"]) == (5000, (FAR - 1) * 5000)
    assert "the queue was full" in complaints(capped, "alerts")

    reload_with(capped, rules=[])
    capped.stop()
    webhook.reply = lab.Reply()
    capped.start()
    lab.wait_for(lambda: len(webhook.messages) == 5000, "the queue to be delivered", 300)
    sizes = [message["data"]["details"]["to"] for message in webhook.messages]
    assert sizes == sorted(sizes) and sizes[-1] == FAR * 5000 // jobs


@long_only
def test_the_journals_queue(cluster, knobs, capped):
    """Each change of the policy records every job's labels again: together, a little over 1 MiB."""
    labels = {"team": "research", **{key.rjust(63, "k"): "v" * 63 for key in words(800, "{}")}}
    minutes = itertools.count(1)

    def record(mebibytes):
        for _ in range(mebibytes):
            reload_with(capped, pending_timeout=f"{next(minutes)}m")
            capped.cli("status")

    for number in range(10):
        cluster.create(lab.stateful_set(f"job{number}", 0, labels=labels))
    capped.start({"kubernetes": cluster.config(), **policy(**EVERY_JOB, min=0)})
    knobs.disk_full = 1
    capped.cli("pause", "job0", "--reason", "before the flood", status=None)
    record(14)
    assert "dropped" not in complaints(capped, "journal")
    record(FAR * 16)
    assert "rows were dropped" in complaints(capped, "journal")
    knobs.disk_full = 0
    lab.wait_for(lambda: "before the flood" in capped.cli("log", "--last", 1000).stdout,
                 "the log to catch up")


@long_only
def test_the_port(cluster, capped):
    port = lab.free_port()

    def connect():
        return clients.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))

    def status(size):
        client = connect()
        with contextlib.suppress(ConnectionError):  # a refusal may come before all is sent
            client.sendall(b"GET /healthz HTTP/1.1\r\nCookie: ".ljust(size - 4, b"x") + b"\r\n\r\n")
        return client.recv(KIB).split()[1]

    def count_open(idle):
        poll = select.poll()
        for client in idle:
            poll.register(client, select.POLLIN)
        return len(idle) - len(poll.poll(0))

    capped.start({"kubernetes": cluster.config(), "listen": f"127.0.0.1:{port}", **policy()})
    with contextlib.ExitStack() as clients:
        idle = [connect() for _ in range(255)]
        assert status(8 * KIB) == b"200" and count_open(idle) == 255
        assert status(64 * MIB) == b"431"
        idle += [connect() for _ in range(512)]
        assert status(KIB) == b"200" and count_open(idle) < 256
        lab.wait_for(lambda: not count_open(idle), "idle clients to be cut off", 15)


def requesting(name, resources, size=1):
    job = lab.stateful_set(name, size, gpus=0)
    job["spec"]["template"]["spec"]["containers"][0]["resources"] = {
        "limits": dict.fromkeys(resources, "1")}
    return job


# The limit, and the resources of each job when there are N. A pod's slot is a resource too.
RESOURCES = {
    "in_a_pod": (12, lambda n: [words(n - 1, "a.test/r{}")]),
    "in_all": (32, lambda n: [words(n - 1, "a.test/r{}")[i:i + 10] for i in range(0, n - 1, 10)]),
}


@long_only
@pytest.mark.parametrize("name", RESOURCES)
def test_the_resources_that_sharing_tells_apart(cluster, capped, name):
    limit, make = RESOURCES[name]
    node = lab.node("node")
    for amounts in (node["status"]["capacity"], node["status"]["allocatable"]):
        amounts.update(dict.fromkeys(words(FAR * limit, "a.test/r{}"), "3"))
    cluster.create(node)

    def grow(prefix, count):
        """Gives what is said of the jobs, once each has taken all the room."""
        names = [f"{prefix}{i}" for i in range(len(make(count)))]
        for job, resources in zip(names, make(count)):
            cluster.create(requesting(job, resources))
        for job in names:
            cluster.wait_running(job, 3)
        said = "".join(capped.cli("explain", job).stdout for job in names)
        for job in names:
            cluster.delete("StatefulSet", job)
        lab.wait_for(lambda: not cluster.list("Pod"), "the workers to go")
        return said

    capped.start({"mode": "enforce", "kubernetes": cluster.config(), **policy(
        **EVERY_JOB, max=3, growth="fit", rules=[{"name": "r", "for": "0s", "scale": "max"}])})
    assert "different resources" not in grow("under", limit)
    assert "that many different resources" in grow("over", FAR * limit)


def ray_groups(name, count):
    job = KINDS["raycluster"].build(name, 1)
    group, = job["spec"]["workerGroupSpecs"]
    job["spec"]["workerGroupSpecs"] = [{**group, "groupName": f"g{i}"} for i in range(count)]
    return job


JOBS = {"groups": (16, ray_groups), "workers": (100_000, KINDS["pytorchjob"].build)}


@long_only
@pytest.mark.parametrize("name", JOBS)
def test_a_job(cluster, capped, name):
    limit, make = JOBS[name]
    cluster.load_crds("raycluster", "pytorchjob")
    cluster.create(make("under", limit))
    cluster.create(make("over", FAR * limit))
    capped.start({"kubernetes": cluster.config(), **policy(**EVERY_JOB)})
    explained(capped, "under", "no-rule", "out-of-bounds", size=limit)
    assert re.search(rf"\b{limit}\b", explained(capped, "over", "malformed")["message"])


@long_only
def test_a_notice_by_command(cluster, capped):
    node, = cluster.add_nodes(1)
    capped.start({"kubernetes": cluster.config(), **policy()})
    for length in (120, FAR * 120):
        receipt = capped.json("notify", node, "--in", "90d", "--cause", "z" * length)
        assert receipt["cause"].count("z") == 120
    require_refusal(capped.cli("notify", node, "--in", "900d", status=None), "90d")
