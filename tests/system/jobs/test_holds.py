"""Pauses and holds by command, on the real control plane."""

import json
import signal
import socket

import lab


def configuration(cluster, scale="min", **more):
    return {"mode": "enforce", "kubernetes": cluster.config(), **more, "policies": [{
        "name": "research", "selector": "team=research", "min": 1, "max": 5, "warmup": "0s",
        "scale_interval": "0s", "rules": [{"name": "always", "scale": scale}]}]}


def launch(cluster, size, name="bert"):
    cluster.create(lab.indexed_job(name, size))
    return cluster.wait_running(name, size)


def wait_reason(agent, reason, job="bert"):
    lab.wait_for(lambda: agent.json("explain", job)["reason"] == reason, f"the reason {reason}")


def wait_said(process, text, times=1):
    process.wait_until(lambda: process.log().count(text) >= times, timeout=60)


def resizes(agent):
    return [(each["from"], each["to"]) for each in agent.json("log") if each["type"] == "resize"]


def test_the_full_pause_wins_and_outlives_reloads_and_restarts(cluster, webhook, agent):
    cluster.add_nodes(6)
    pods = launch(cluster, 3)
    launch(cluster, 1, "gpt")
    alerts = [{"name": "ops", "format": "json", "url": webhook.url, "secret": webhook.secret}]
    config = configuration(cluster, "hold", alerts=alerts)
    agent.start(config)
    agent.cli("pause", "bert", "--direction", "out")
    assert "Paused Job/" in agent.cli("pause", "bert", "--reason", "debugging\nNCCL").stdout
    agent.cli("pause", "gpt", "--for", "1h")
    agent.cli("pause", "gpt", "--direction", "in")
    agent.cli("pause", "gpt", "--for", "1ms")

    config["policies"][0]["rules"][0]["scale"] = "2"
    agent.configure(config)
    agent.cli("reload")
    agent.kill()
    agent.start()
    assert "until resumed: debugging NCCL" in agent.cli("explain", "bert").stdout
    assert agent.json("explain", "gpt")["until"]
    cluster.taint(pods[2]["spec"]["nodeName"])
    assert "paused" in str(webhook.wait_message("reclaim"))
    cluster.patch("Job", "gpt", {"metadata": {"annotations": {"gputide/paws": "true"}}})
    lab.wait_for(lambda: "gputide/paws means nothing" in agent.cli("status").stdout, "a warning")
    assert resizes(agent) == []

    agent.cli("pause")
    assert "every job" in agent.cli("resume", "bert").stdout
    agent.cli("resume", "gpt")
    agent.cli("pause", "gpt", "--direction", "out")
    assert resizes(agent) == []
    agent.cli("resume")
    cluster.wait_size("Job", "bert", 2)
    assert "wants 2" in agent.json("explain", "gpt")["message"]
    assert cluster.size("Job", "gpt") == 1
    agent.cli("pause", "gpt", "--direction", "in")
    agent.cli("pause", "--all", "--for", "500ms")
    agent.cli("resume", "gpt", "--direction", "out")
    cluster.wait_size("Job", "gpt", 2)

    cluster.delete("Job", "gpt")
    lab.wait_for(lambda: not agent.json("pause", "--list")["pauses"], "the job's pause to end")


def test_resume_forgives_undone_resizes(cluster, agent):
    cluster.add_nodes(2)
    launch(cluster, 1)
    agent.start(configuration(cluster, "2"))
    for count in (1, 2):
        lab.wait_for(lambda: len(resizes(agent)) == count, "a resize")
        cluster.patch("Job", "bert", {"spec": {"parallelism": 1, "completions": 1}})
    wait_reason(agent, "reverted")
    assert "no longer count" in agent.cli("resume", "bert").stdout
    cluster.wait_size("Job", "bert", 2)


def test_connected_holds_combine_and_last_as_long_as_their_clients(cluster, agent):
    cluster.add_nodes(5)
    launch(cluster, 1)
    config = configuration(cluster)
    agent.start(config)
    low = agent.spawn("hold", "bert", "--min", 2)
    wait_said(low, "the hold is met")
    high = agent.spawn("hold", "bert", "--min", 9)
    wait_said(high, "5 of 5 workers run")
    assert "no more than 5" in high.log()
    ids = {hold["id"] for hold in agent.json("hold", "--list")["holds"]}

    agent.kill()
    agent.start()
    for holder in (low, high):
        wait_said(holder, "reconnected")
    agent.configure({**config, "kubernetes": cluster.config()})
    agent.cli("reload")
    for holder in (low, high):
        wait_said(holder, "reconnected", 2)
    agent.restart()
    for holder in (low, high):
        wait_said(holder, "reconnected", 3)
    assert {hold["id"] for hold in agent.json("status")["holds"]} == ids
    assert resizes(agent) == [(1, 2), (2, 5)]

    high.kill()
    cluster.wait_size("Job", "bert", 2)
    assert not agent.json("hold", "--release", "bert")["holds"]
    agent.cli("hold", "--release", agent.json("hold", "--list", "bert")["holds"][0]["id"])
    assert low.wait() == 1 and "the hold has ended" in low.log()
    cluster.wait_size("Job", "bert", 1)


def test_a_holder_learns_of_a_deletion_that_the_service_missed(cluster, agent):
    names = ("deleted", "recreated", "unselected")
    for name in names:
        cluster.create(lab.indexed_job(name, 1))
    agent.start(configuration(cluster))
    holders = {name: agent.spawn("hold", name, "--min", 1) for name in names}
    for holder in holders.values():
        wait_said(holder, "until this command ends")

    agent.stop()
    for name in names[:2]:
        cluster.delete("Job", name, propagationPolicy="Background")
    cluster.create(lab.indexed_job("recreated", 1))
    cluster.patch("Job", "unselected", {"metadata": {"labels": {"team": "other"}}})
    agent.start()
    for name in names[:2]:
        assert holders[name].wait() == 1 and "the hold has ended" in holders[name].log()
    wait_said(holders["unselected"], "reconnected")
    assert [hold["job"] for hold in agent.json("hold", "--list")["holds"]] == [
        f"Job/{cluster.namespace}/unselected"]


def test_timed_holds_commands_and_waiting(cluster, agent):
    cluster.add_nodes(4)
    launch(cluster, 1)
    agent.start(configuration(cluster))
    ask = f"{agent.program} explain bert --json --config {agent.config_path}; exit 7"
    ran = agent.cli("hold", "bert", "--min", 3, "--wait", "--", "sh", "-ec", ask, status=7)
    assert json.loads(ran.stdout)["running"] == 3
    cluster.wait_size("Job", "bert", 1)
    agent.cli("hold", "bert", "--min", 1, "--", "no-such-program", status=127)
    sleeper = agent.spawn("hold", "bert", "--min", 1, "--", "sh", "-ec", "echo up; exec sleep 600")
    wait_said(sleeper, "up\n")
    sleeper.signal(signal.SIGTERM)
    assert sleeper.wait() == 128 + signal.SIGTERM

    agent.cli("hold", "bert", "--min", 2, "--for", "1h", "--reason", "demo", "--wait")
    agent.configure(configuration(cluster, "4"))
    agent.restart()
    cluster.wait_running("bert", 4)
    agent.cli("hold", "bert", "--max", 1, "--for", "2s")
    lab.wait_for(lambda: resizes(agent)[-2:] == [(4, 2), (2, 4)], "the cap to come and go")
    assert "demo" in agent.cli("hold", "--release", "bert").stdout
    assert not agent.json("hold", "--list")["holds"]
    late = agent.cli("hold", "bert", "--min", 5, "--wait", "--timeout", "1ms", status=1)
    assert "not met in time" in late.stderr


def test_bad_orders_are_refused(cluster, agent):
    config = {**configuration(cluster), "mode": "dry-run"}
    cluster.create(lab.indexed_job("bert", 1))
    agent.start(config)
    for words, complaint in [
        ("hold bert", "--min N or --max N"),
        ("hold brt --min 2", "did you mean"),
        ("hold bert --min 3 --max 2", "is above"),
        ("hold bert --min 2 --for 2", "with its unit"),
        ("hold bert --min 2 --for 1h -- true", "either for a time"),
        ("hold --release", "needs JOB"),
        ("pause --until 2001-01-01T00:00:00Z", "after now"),
        ("pause --for 0s", "above zero"),
        ("pause bert --all", "either JOB or --all"),
        ("pause --direction up", "takes \"in\""),
        ("pause --reason " + "x" * 201, "longer than"),
        ("resume brt", "did you mean"),
    ]:
        assert complaint in agent.cli(*words.split(), status=2).stderr
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(agent.socket))
        client.sendall(b'{"command": "pause", "job": 5}\n')
        assert "refused" in json.loads(client.makefile().readline())
    assert "dry run" in agent.cli("hold", "bert", "--min", 2, "--wait", status=1).stderr
    assert agent.json("status")["pauses"] == []
