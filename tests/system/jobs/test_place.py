"""A rule's `place`, for the kinds whose node selector can change only while they are stopped."""

import lab
import pytest
from lab.objects import timestamp
from operators import KINDS, TRAIN_JOB, controller_for, manifests, real_controller
from operators.story import Story, explained, uids

import test_kind_restarts

CASES = test_kind_restarts.CASES | {"job": test_kind_restarts.fixed(KINDS["job"])}
CAPACITY = "eks.amazonaws.com/capacityType"
ON_DEMAND = {"name": "calm", "place": "on-demand"}


def capacities(cluster, pods):
    return {cluster.get("Node", pod["spec"]["nodeName"])["metadata"]["labels"][CAPACITY]
            for pod in pods}


def wait_until_on(story, capacity):
    return lab.wait_for(lambda: capacities(story.cluster, pods := story.workers(2)) == {capacity}
                        and pods, f"its workers to run on {capacity}")


@pytest.mark.parametrize("case", [name for name in CASES if name in (
    "job", "trainjob", "fixed-jobset", "pytorchjob-with-master")])
def test_a_job_of_fixed_size_goes_to_on_demand_and_back(case, cluster, proxy, agent):
    kind, build = CASES[case]
    cluster.add_nodes(2)
    story = Story(kind, cluster, proxy, agent, rules=[ON_DEMAND])
    with controller_for(cluster, kind):
        cluster.create(build("bert", 2))
        story.workers(2)
        agent.start(story.config)
        assert "capacityType=ON_DEMAND" in explained(agent, "bert", "no-place")["message"]
        assert 'rule "calm" cannot move it to on-demand' in agent.cli("check", "--live").stdout

        cluster.add_nodes(2, spot=False)
        wait_until_on(story, "ON_DEMAND")
        explained(agent, "bert", "fixed-size", place="on-demand")
        story.config["policies"][0]["rules"] = [{**ON_DEMAND, "when": "job.size > 2"}]
        agent.configure(story.config)
        agent.restart()
        after = wait_until_on(story, "SPOT")
        # JobSet never takes a label out of its Jobs' selectors.
        own = {CAPACITY: "SPOT"} if case in ("trainjob", "fixed-jobset") else None
        assert after[0]["spec"].get("nodeSelector") == own
        assert "gputide/placed" not in cluster.get(kind.api, "bert")["metadata"]["annotations"]
        assert not any(child["status"].get("failed") for child in cluster.list("Job"))


def test_a_job_is_not_stopped_for_a_move_that_the_role_forbids(cluster, proxy, agent, monkeypatch):
    monkeypatch.setenv("GPUTIDE_WITHOUT_RULE", "jobs/status.batch")
    cluster.add_nodes(2)
    story = Story(KINDS["job"], cluster, proxy, agent, rules=[ON_DEMAND])
    agent.start(story.config)
    lab.wait_for(lambda: agent.json("status")["missing_permissions"], "the review")
    cluster.create(CASES["job"][1]("bert", 2))
    before = story.workers(2)
    cluster.add_nodes(2, spot=False)
    assert "may not patch jobs/status" in explained(agent, "bert", "no-place")["message"]
    assert uids(story.workers(2)) == uids(before)


def test_a_kind_that_cannot_be_steered_is_named_and_runs_on(cluster, proxy, agent):
    cluster.add_nodes(2)
    story = Story(KINDS["volcano"], cluster, proxy, agent, rules=[ON_DEMAND])
    with controller_for(cluster, KINDS["volcano"]):
        cluster.create(manifests.volcano_job("bert", 2))
        before = story.workers(2)
        cluster.add_nodes(2, spot=False)
        agent.start(story.config)
        told = explained(agent, "bert", "no-place")["message"]
        assert "its node selector cannot be changed" in told
        assert uids(story.workers(2)) == uids(before)


def test_a_restarted_job_shows_as_running(cluster, proxy, agent):
    """Kubernetes 1.34.0 refuses the status of a Job that is resumed with its old start time."""
    cluster.add_nodes(3)
    story = Story(KINDS["job"], cluster, proxy, agent, size=2, resize_by="restart")
    cluster.create(lab.indexed_job("bert", 3))
    before = story.workers(3)
    first = cluster.get("Job", "bert")["status"]["startTime"]
    lab.wait_for(lambda: timestamp() > first, "a later second")
    agent.start(story.config)
    assert not uids(story.workers(2)) & uids(before)
    lab.wait_for(lambda: cluster.get("Job", "bert")["status"].get("ready") == 2, "its status")


if real_controller(TRAIN_JOB.program):
    def test_the_planner_takes_a_train_job_to_spot_and_to_its_safety_net(cluster, proxy, agent):
        cluster.add_nodes(2, spot=False)
        agent.write("prices.csv", "instance_type,price,on_demand\ng5.xlarge,0.3,1\n")
        story = Story(TRAIN_JOB, cluster, proxy, agent, min=0,
                      plan={"steer": True, "restart_cost": "1s", "margin": "2s"},
                      rules=[{"name": "deadline", "scale": "plan"}])
        with controller_for(cluster, TRAIN_JOB):
            job = CASES["trainjob"][1]("bert", 2)
            job["metadata"]["annotations"] |= {"gputide/work": "10h", "gputide/deadline": "3d"}
            cluster.create(job)
            story.workers(2)
            spot = cluster.add_nodes(2)
            agent.start({**story.config, "prices": [{"provider": "file", "path": "prices.csv"}]})
            wait_until_on(story, "SPOT")
            for node in spot:
                cluster.patch("Node", node, {"spec": {"unschedulable": True}})
                agent.cli("notify", node, "--in", "2m")
            cluster.patch("TrainJob", "bert",
                          {"metadata": {"annotations": {"gputide/deadline": "5h"}}})
            lab.wait_for(lambda: "safety-net" in agent.log(), "the safety net")
            wait_until_on(story, "ON_DEMAND")
