"""The planner on the real control plane, with deadlines of seconds where users have days."""

import time

import lab
from lab.objects import timestamp
from operators import KINDS, controller_for, manifests

CAPACITY = "eks.amazonaws.com/capacityType"
PLAN = {"restart_cost": "1s", "margin": "2s"}


def configure(agent, cluster, plan, size=2, sizes=(), **rest):
    agent.write("prices.csv", "instance_type,price,on_demand\ng5.xlarge,0.3,1\n")
    policy = {"name": "research", "selector": "team=research", "min": 0, "max": size,
              "sizes": sizes or (0, size),
              "warmup": "0s", "scale_interval": "0s", "growth": "fit", "plan": {**PLAN, **plan},
              "rules": [{"name": "deadline", "scale": "plan"}]}
    agent.configure({"mode": "enforce", "kubernetes": cluster.config(), "policies": [policy],
                     "prices": [{"provider": "file", "path": "prices.csv"}], **rest})


def goal(work, deadline):
    return {"gputide/work": work, "gputide/deadline": deadline}


def wait_on(cluster, nodes):
    def are_there():
        pods = [pod for pod in cluster.pods("bert", "Running")
                if pod["metadata"]["labels"].get("ray.io/node-type") != "head"]
        return sorted(pod["spec"]["nodeName"] for pod in pods) == sorted(nodes)
    lab.wait_for(are_there, f"bert to run on {nodes}")


def plan_of(agent, condition):
    def ask():
        plan = agent.json("explain", "bert").get("plan", {})
        return plan if "size" in plan and condition(plan) else None
    return lab.wait_for(ask, "the plan")


def annotate(cluster, kind, annotations):
    cluster.patch(kind, "bert", {"metadata": {"annotations": annotations}})


def test_a_job_loses_spot_waits_falls_back_in_time_and_returns(cluster, agent):
    spot, on_demand = cluster.add_nodes(2), cluster.add_nodes(2, spot=False)
    job = manifests.ray_cluster("bert", 2)
    job["spec"]["workerGroupSpecs"] = [
        {**job["spec"]["workerGroupSpecs"][0], "groupName": name, "minReplicas": 0,
         "replicas": size,
         "template": lab.pod_template("bert", nodeSelector={CAPACITY: label})}
        for name, label, size in (("spot", "SPOT", 2), ("steady", "ON_DEMAND", 0))]
    job["metadata"]["annotations"] = goal("10h", "3d")
    configure(agent, cluster, {"scaling": 1})
    with controller_for(cluster, KINDS["raycluster"]):
        cluster.create(job)
        wait_on(cluster, spot)
        agent.start()
        # Work is counted at each evaluation, and a reload saves waiting a minute for the next.
        plan = plan_of(agent, lambda plan: agent.cli("reload") and plan["work_done"] > 0
                       and "runner_up" in plan)
        assert plan["spot"] and plan["runner_up"]["expected_cost"] >= plan["expected_cost"]
        assert "with a safety net" in agent.cli("doctor", status=None).stdout

        for node in spot:
            cluster.remove_node(node)
        done = plan_of(agent, lambda plan: plan["size"] == 0)["work_done"]
        agent.restart()
        assert plan_of(agent, lambda plan: plan["size"] == 0)["work_done"] >= done - 1e-9
        assert "wait for spot" in agent.cli("explain", "bert").stdout
        wait_on(cluster, [])

        # Five hours of work at this size: the slack now runs out in ten seconds, unprompted.
        must_start = time.time() + 10
        annotate(cluster, "RayCluster", {"gputide/deadline": timestamp(5 * 3600 + 10 + 3)})
        wait_on(cluster, on_demand)
        fallback = [entry for entry in agent.json("log") if entry["type"] == "resize"][-1]
        assert fallback["reason"] in ("safety-net", "plan")
        assert fallback["time"][:19] <= timestamp(must_start + 3 - time.time())[:19]

        annotate(cluster, "RayCluster", {"gputide/deadline": "3d"})
        wait_on(cluster, cluster.add_nodes(2))
    agent.stop()
    report = agent.json("replay", "--recorded", "--html", "page.html")
    assert "bert" in (agent.folder / "page.html").read_text()
    assert report["differences"] == 0 and report["resizes"] == report["live"]["resizes"] >= 3


def test_one_group_is_suspended_steered_and_told_when_it_is_late(cluster, webhook, agent):
    spot, on_demand = cluster.add_nodes(2), cluster.add_nodes(2, spot=False, zone="us-west-2b")
    configure(agent, cluster, {"steer": True, "suspend": True},
              alerts=[{"name": "ops", "format": "json", "url": webhook.url,
                       "secret": webhook.secret}])
    with controller_for(cluster, KINDS["pytorchjob"]):
        cluster.create(lab.pytorch_job("bert", 2, minimum=1, maximum=2,
                                       annotations=goal("10h", "3d"),
                                       nodeSelector={CAPACITY: "SPOT"}))
        wait_on(cluster, spot)
        agent.start()
        plan_of(agent, lambda plan: plan["spot"])
        for node in spot:
            cluster.remove_node(node)
        lab.wait_for(lambda: cluster.get("PyTorchJob", "bert")["spec"].get("runPolicy",
                                                                           {}).get("suspend"),
                     "the job to be suspended")
        # A pod that was recreated just before the suspension still asks for a spot node.
        lab.wait_for(lambda: not cluster.pods("bert"), "the operator to act on the suspension")

        annotate(cluster, "PyTorchJob", {"gputide/deadline": "1h"})
        alert = webhook.wait_message("cannot be met")["data"]
        assert (alert["reason"], alert["severity"]) == ("deadline-at-risk", "critical")
        wait_on(cluster, on_demand)

        annotate(cluster, "PyTorchJob", {"gputide/deadline": "3d"})
        webhook.wait_message("can be met again")
        wait_on(cluster, cluster.add_nodes(2))


def test_a_job_is_not_stopped_for_a_move_that_it_could_not_finish(cluster, agent):
    def stays_because(words):
        lab.wait_for(lambda: words in agent.json("explain", "bert")["message"], words)
        assert not [entry for entry in agent.json("log") if entry["type"] == "resize"]

    def reload(**rest):
        configure(agent, cluster, plan, kubernetes=access, **rest)
        agent.cli("reload")

    on_demand = cluster.add_nodes(2, spot=False)
    plan, access = {"steer": True, "suspend": True}, cluster.config()
    configure(agent, cluster, plan, kubernetes=access)
    with controller_for(cluster, KINDS["pytorchjob"]):
        cluster.create(lab.pytorch_job("bert", 2, minimum=1, maximum=2,
                                       nodeSelector={CAPACITY: "ON_DEMAND"}))
        wait_on(cluster, on_demand)
        spot = cluster.add_nodes(2)
        agent.start()
        agent.cli("pause", "bert", "--direction", "out")
        annotate(cluster, "PyTorchJob", goal("10h", "12h"))
        stays_because("its growth is paused")

        reload(budget={"per_day": 0})
        agent.cli("resume", "bert")
        stays_because("its budget would not let it start again")
        reload(budget={"gpus": 1})
        stays_because("its budget would not let it start again")

        reload(budget={"gpus": 2, "per_hour": 2})
        wait_on(cluster, spot)


def test_a_budget_that_rules_out_the_needed_size_leaves_no_slack(cluster, agent):
    cluster.add_nodes(4)
    cluster.create(lab.stateful_set("bert", 2, annotations=goal("40h", "15h")))
    cluster.wait_running("bert", 2)
    configure(agent, cluster, {"scaling": 1}, size=4, sizes=(2, 4), budget={"gpus": 2})
    agent.start()
    assert -5.1 < plan_of(agent, lambda plan: True)["slack_seconds"] / 3600 < -4.9
    assert "its budget allows 2 workers" in agent.cli("explain", "bert").stdout


def test_doctor_says_where_the_planner_cannot_act(cluster, agent):
    cluster.add_nodes(4)
    cluster.create(lab.indexed_job("bert", 2, annotations=goal("10h", "3d")))
    cluster.create(lab.indexed_job("typo", 2, annotations=goal("10h", "friday")))
    configure(agent, cluster, {"steer": True})

    def doctor():
        return " ".join(agent.cli("doctor", status=None).stdout.split())

    said = doctor()
    assert 'gputide/deadline is "friday"' in said
    assert "its pod template cannot be changed" not in said
    assert "set plan.suspend" in said
    configure(agent, cluster, {"steer": True, "suspend": True})
    assert 'cannot be changed in place; set resize_by = "auto"' in doctor()

    fixed = manifests.volcano_job("gpt", 2)
    fixed["metadata"]["annotations"] = goal("10h", "3d")
    with controller_for(cluster, KINDS["volcano"]):
        cluster.create(fixed)
        said = doctor()
    assert "its pod template cannot be changed; use a kind" in said
    assert "it has no safety net" in said


def test_work_and_rate_come_from_the_progress_counter(cluster, prometheus, exporter, agent):
    cluster.add_nodes(2)
    cluster.create(lab.stateful_set("bert", 2, annotations=goal("1000000", "1h")))
    cluster.wait_running("bert", 2)
    started, gpu_series = time.time(), exporter.handler

    def serve(request):
        exporter.extra = f'steps{{pod="bert-0"}} {5000 + 10 * (time.time() - started)}\n'
        return gpu_series(request)

    exporter.handler = serve
    try:
        configure(agent, cluster, {}, gpu=prometheus.config(),
                  progress={"counter": "max(steps{pod=~'$pods'})", "window": "4s"})
        agent.start()
        # One late scrape is much of this short window, so the first rate may be far off.
        plan_of(agent, lambda plan: agent.cli("reload") and plan["work_done"] > 5000
                and -40 < plan["slack_seconds"] / 3600 < -15)
    finally:
        exporter.handler = gpu_series
