"""Ray clusters outside Kubernetes. Only the tests that take `cluster` have a kubeconfig."""

import contextlib
import re
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import lab
from lab.ray import RayHead
from released import snapshot


def configuration(url, rules=(), mode="enforce", **cluster):
    return {"mode": mode,
            "ray": [{"name": "lab", "url": url, "worker": "CPU=1", "poll": "500ms", **cluster}],
            "policies": [{"name": "ray", "selector": "ray=lab", "min": 0, "max": 3, "warmup": "0s",
                          "scale_interval": "0s", "rules": list(rules)}]}


def priced(agent, config, **budget):
    """A node costs 0.50 an hour."""
    set_price(agent, 0.5)
    config["ray"][0]["pool"] = {"instance_type": "g5.xlarge"}
    return {**config, "version": 2, "prices": [{"provider": "file", "path": "prices.csv"}],
            "budget": budget}


def wait_reason(agent, job, reason):
    return lab.wait_for(lambda: (row := agent.json("explain", job))["reason"] == reason
                        and row["message"], f"{job} to have the reason {reason}")


def test_a_hold_brings_workers_up_and_killing_the_holder_releases_them(agent):
    with contextlib.closing(RayHead(idle_seconds=2)) as ray:
        agent.start(priced(agent, configuration(ray.url, gcs=f"http://{ray.gcs}"), per_hour=1.2))
        holder = agent.spawn("hold", "lab", "--min", 2)
        ray.wait_until(lambda: "the hold is met" in holder.log())
        lab.stays(lambda: ray.workers() == 2, "the workers outlive the idle timeout", 7)
        row, = agent.json("status")["jobs"]
        assert (row["job"], row["size"], row["running"], row["reason"]) == ("Ray/lab", 2, 2, "hold")
        agent.cli("hold", "lab", "--min", 3, "--for", "1h")
        assert "1.00 of 1.20 USD per hour" in wait_reason(agent, "lab", "budget")
        agent.cli("hold", "--release", "lab")
        assert "`gcs`" in agent.cli("notify", "10.9.8.7", status=None).stderr
        doomed = ray.nodes()[0]["node_id"]
        assert "Ray/lab" in agent.cli("notify", doomed, "--in", "2m").stdout
        ray.wait_until(lambda: any(node["node_id"] == doomed and "preempt" in node["state_message"]
                                   for node in ray.nodes("DEAD")))
        holder.kill()
        lab.wait_for(lambda: ray.workers() == 0, "the workers to leave", 120)
        row, = agent.json("report")["rows"]
        assert row["job"] == "Ray/lab" and row["resizes"] and row["spend"]


class Dashboard:
    """The four routes that the agent uses. A job ends in `outcome` at once."""

    def __init__(self):
        self.floors, self.jobs, self.outcome, self.lose_reply = [], {}, "SUCCEEDED", False
        self.nodes, self.is_down = [{"CPU": 2.0}], False

    def __call__(self, request):
        if self.is_down:
            return lab.Reply(status=503)
        if request.path == "/api/v0/nodes":
            return lab.Reply({"data": {"result": {"result": [
                *({"state": "ALIVE", "resources_total": node} for node in self.nodes),
                {"state": "DEAD", "resources_total": {"CPU": 8.0}}]}}})
        if request.path == "/api/jobs/":
            job = request.json()
            if job["submission_id"] in self.jobs:
                return lab.Reply("already exists", status=500)
            self.jobs[job["submission_id"]] = None
            self.floors.append(int(re.search(r"\] \* (\d+)\)", job["entrypoint"])[1]))
            return lab.DROP if self.lose_reply else lab.Reply({})
        name = request.path.split("/")[3]
        if name not in self.jobs:
            return lab.Reply(status=404)
        if request.method == "DELETE":
            del self.jobs[name]
        elif request.method == "POST":
            self.jobs[name] = "STOPPED"
        return lab.Reply({"status": self.jobs.get(name) or self.outcome,
                          "message": "Job failed:\nModuleNotFoundError: No module named 'ray'\n"})


def wait_floor(agent, floor):
    lab.wait_for(lambda: agent.json("explain", "ray/lab")["size"] == floor, f"a floor of {floor}")


def set_price(agent, price):
    agent.write("prices.csv", f"instance_type,price,on_demand\ng5.xlarge,{price},1\n")


def test_rules_holds_and_pauses_set_the_floor(stub, agent):
    head = Dashboard()
    server = stub(head)
    set_price(agent, 0.9)
    cheap = {"name": "cheap", "when": "price.ratio < 0.5", "for": "0s", "scale": "1"}
    config = configuration(server.url, [cheap], pool={"instance_type": "g5.xlarge"}, token="s3cret")
    config["prices"] = [{"provider": "file", "path": "prices.csv", "poll": "1s"}]
    agent.start({**config, "mode": "dry-run"})
    agent.cli("hold", "lab", "--min", 9, "--for", "1h")
    wait_floor(agent, 3)
    assert "would resize 0 -> 3" in agent.cli("log", "lab").stdout
    agent.cli("hold", "--release", "lab")
    assert "2 workers" in agent.cli("doctor").stdout
    assert "does not use Kubernetes" in agent.cli("rbac").stdout

    agent.configure(config)
    agent.cli("reload")
    lab.wait_for(lambda: agent.json("explain", "lab")["reason"] == "no-rule", "a first look")
    assert {request.method for request in server.requests} == {"GET"}
    head.lose_reply = True
    set_price(agent, 0.3)
    wait_floor(agent, 1)
    head.lose_reply = False
    agent.cli("hold", "lab", "--min", 2, "--wait", "--", "true")
    wait_floor(agent, 1)
    agent.cli("pause", "lab")
    set_price(agent, 0.9)
    lab.wait_for(lambda: agent.json("explain", "lab")["rules"][0]["state"] == "inactive", "a price")
    assert agent.json("explain", "lab")["size"] == 1
    agent.cli("resume", "lab")
    wait_floor(agent, 0)
    assert head.floors == [1, 2, 1, 0] and not head.jobs
    assert all(each.headers["Authorization"] == "Bearer s3cret" for each in server.requests)


def test_a_floor_is_renewed_and_survives_failures(stub, agent):
    head = Dashboard()
    agent.start(configuration(stub(head).url, renew="1s", timeout="1s"))
    head.outcome = "FAILED"
    agent.cli("hold", "lab", "--min", 2, "--for", "1h")
    lab.wait_for(lambda: "No module named" in agent.json("explain", "lab")["message"], "the cause")
    head.outcome = "PENDING"
    lab.wait_for(lambda: "did not end" in agent.json("explain", "lab")["message"], "a timeout")
    head.outcome = "SUCCEEDED"
    agent.restart()
    wait_floor(agent, 2)
    head.outcome = "RUNNING"
    lab.wait_for(lambda: head.jobs, "a renewal")
    agent.kill()
    head.outcome = "SUCCEEDED"
    agent.start()
    agent.cli("hold", "--release", "lab")
    wait_floor(agent, 0)
    assert head.floors[-1] == 0 and not head.jobs


def test_a_cluster_is_a_job_in_budgets_alerts_metrics_and_reports(stub, webhook, agent):
    head, port = Dashboard(), lab.free_port()
    head.nodes = [{"CPU": 8.0, "GPU": 2.0}, {"CPU": 8.0}]
    config = priced(agent, configuration(stub(head).url, worker="GPU=1"), gpus=3, per_hour=5)
    config["policies"][0].update(max=8, growth="fit")
    agent.start({**config, "listen": f"127.0.0.1:{port}",
                 "alerts": [{"name": "ops", "url": webhook.url, "secret": webhook.secret}]})
    lab.wait_for(lambda: agent.json("status")["budgets"][0]["gpus"]["used"] == 2, "the GPUs")
    assert agent.json("status")["budgets"][0]["per_hour"]["used"] == 0.5
    agent.cli("hold", "lab", "--min", 8, "--for", "1h")
    wait_floor(agent, 3)
    assert "of 3 GPUs" in wait_reason(agent, "lab", "budget")
    assert head.floors == [3]
    assert webhook.wait_message("hold")["data"]["job"] == "Ray/lab"
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as reply:
        assert 'gputide_job_workers{workload="Ray/lab",policy="ray"} 3' in reply.read().decode()
    assert [job["job"] for job in agent.json("doctor", "lab")["jobs"]] == ["Ray/lab"]

    row = lab.wait_for(lambda: [row for row in agent.json("report")["rows"] if row["spend"]],
                       "some spend")[0]
    assert (row["job"], row["resizes"], row["modelled_saving"]) == ("Ray/lab", 1, None)
    assert row["spend"] == pytest.approx(row["gpu_hours"] / 4, rel=0.05, abs=2e-6)
    agent.stop()
    replayed = agent.json("replay", "--recorded")
    assert (replayed["jobs"][0]["job"], replayed["differences"]) == ("Ray/lab", 0)


def test_what_is_not_known_of_a_cluster_closes_a_cap_from_version_2_on(cluster, stub, agent):
    head = Dashboard()
    cluster.add_nodes(3)
    cluster.create(lab.stateful_set("bert", 1))
    set_price(agent, 0.5)
    config = {**configuration(stub(head).url), "kubernetes": cluster.config(),
              "prices": [{"provider": "file", "path": "prices.csv"}], "budget": {"per_hour": 9}}
    config["policies"].append({"name": "research", "selector": "team=research", "min": 1, "max": 3,
                               "elastic": "assumed"})

    def reload(**changes):
        agent.configure({**config, **changes})
        agent.cli("reload")

    agent.start(config)
    agent.cli("hold", "lab", "--min", 3, "--for", "1h")
    agent.cli("hold", "bert", "--min", 2, "--for", "1h")
    wait_floor(agent, 3)
    cluster.wait_running("bert", 2)
    assert "caps on money leave it out" in agent.cli("doctor").stdout
    assert "a Ray cluster's use" in agent.cli("check").stdout

    reload(version=2)
    agent.cli("hold", "bert", "--min", 3, "--for", "1h")
    assert "Ray/lab: its entry in `ray` has no `pool`" in wait_reason(agent, "bert", "budget")
    assert "Ray/lab: its entry" in agent.cli("status").stdout

    head.is_down = True
    wait_reason(agent, "lab", "cluster-unknown")
    facts = agent.json("explain", "lab")["facts"]
    assert set(facts) == {"job.size", "job.pending", "time.hour", "time.weekday"}
    assert facts["job.pending"]["value"] is None
    reload(version=2, budget={"gpus": 9})
    assert "Ray/lab: its head has not answered" in wait_reason(agent, "bert", "budget")
    assert cluster.size("StatefulSet", "bert") == 2
    head.is_down = False
    cluster.wait_running("bert", 3)
    assert set(head.floors) == {3}
    assert agent.json("notify", cluster.pods("bert")[0]["spec"]["nodeName"])["jobs"] == [
        f"StatefulSet/{cluster.namespace}/bert"]


def test_a_floor_does_not_wait_for_kubernetes_and_outlives_its_entry(cluster, proxy, stub, agent):
    head = Dashboard()
    proxy.fail(503)
    config = {**configuration(stub(head).url), "kubernetes": cluster.config(proxy.url)}
    agent.configure(config)
    agent.start(wait=False)
    lab.wait_for(lambda: agent.cli("explain", "lab", status=None).returncode == 0, "the service")
    agent.cli("hold", "lab", "--min", 2, "--for", "1h")
    wait_floor(agent, 2)
    agent.configure({**config, "ray": []})
    agent.cli("reload")
    assert "keeps its floor of 2" in agent.log()
    agent.configure(config)
    agent.cli("reload")
    assert agent.json("explain", "lab")["last_change"]["to"] == 2
    agent.cli("hold", "--release", "lab")
    lab.wait_for(lambda: head.floors[-1] == 0, "the floor to be withdrawn")


def test_only_a_takeover_clears_a_floor_that_this_host_never_set(cluster, stub, make_agent):
    head = Dashboard()
    config = {**configuration(stub(head).url), "kubernetes": cluster.config(),
              "lease": {"namespace": cluster.namespace, "duration": "4s"}}
    first, second = make_agent(), make_agent()
    first.start(config)
    wait_reason(first, "lab", "no-rule")
    second.start(config)
    lab.wait_for(lambda: "another host" in second.json("explain", "lab")["message"], "a standby")
    holder = first.spawn("hold", "lab", "--min", 2)
    wait_floor(first, 2)
    first.kill()
    holder.kill()
    lab.wait_for(lambda: len(head.floors) > 1, "the takeover")
    wait_reason(second, "lab", "no-rule")
    assert head.floors == [2, 0]


@pytest.mark.parametrize(("outcome", "requests"), [("SUCCEEDED", []), ("FAILED", [2])])
def test_a_request_that_the_release_left_open_is_followed(stub, agent, outcome, requests):
    head, request = Dashboard(), "gputide-f00dfeedf00dfeed"
    head.jobs[request] = outcome
    journal = (Path(__file__).parents[1] / "released/0.1.0/journal.sql").read_text()
    rows = [line for line in journal.splitlines()
            if not line.startswith("INSERT") or line.startswith('INSERT INTO "state" VALUES(\'ray')]
    opened = snapshot.renamed("\n".join(rows), {
        '"floor":2': '"floor":3', '"job":""': f'"job":"{request}"', '"was_whole":1': '"size":2'})
    snapshot.load(opened, agent.state_dir / "journal.db")
    agent.start(configuration(stub(head).url, [{"name": "two", "scale": "2"}]))
    wait_floor(agent, 2)
    assert (head.floors, head.jobs) == (requests, {})
    assert [(entry["from"], entry["to"]) for entry in agent.json("log", "lab")
            if entry["type"] == "resize"] == [(3, 2)]
    agent.stop()
    assert not snapshot.state(snapshot.dump(agent.state_dir / "journal.db"), "ray")


def test_check_refuses_what_cannot_work(agent):
    idle = {"name": "idle", "when": "gpu.util < 5", "scale": "min"}
    good = configuration("http://127.0.0.1:1")
    for config, complaint in [
        (configuration("http://127.0.0.1:1", [idle]), "reads gpu.util"),
        (configuration("http://127.0.0.1:1", worker="GPU=0.5"), "whole amounts"),
        (configuration("http://127.0.0.1:1", worker="gpu=1"), "Ray's own names"),
        (configuration("http://127.0.0.1:1", worker="it's=1"), "whole amounts"),
        (configuration("http://127.0.0.1:1", python="python; true"), "one program"),
        ({**good, "policies": []}, "no policy selects"),
        ({**good, "policies": [{"name": "p", "selector": "ray"}]}, "write min = 0"),
        ({**good, "lease": {}}, "kept in Kubernetes"),
    ]:
        agent.configure(config)
        assert complaint in agent.cli("check", status=2).stderr
