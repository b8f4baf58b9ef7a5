"""A rule's `place` beside the real Karpenter. Collected only with GPUTIDE_OPERATORS."""

import pytest

import lab
from losses import resizes, settings
from operators import karpenter as real
from operators.story import explained, uids

__test__ = real.AVAILABLE

CAPACITY = "karpenter.sh/capacity-type"
PATIENCE = 150


def workers_on(cluster, capacity):
    def look():
        pods = cluster.pods("bert", "Running")
        nodes = [cluster.find("Node", pod["spec"]["nodeName"]) for pod in pods]
        return [node and node["metadata"]["labels"][CAPACITY] for node in nodes] == [
            capacity] * 2 and pods

    return lab.wait_for(look, f"two workers on {capacity}", PATIENCE)


def limit(cluster, pool, gpus):
    cluster.patch("NodePool", pool, {"spec": {"limits": {"nvidia.com/gpu": str(gpus)}}})


@pytest.mark.parametrize("own", [{CAPACITY: "spot"}, {}], ids=["spot-selected", "no-selector"])
def test_a_job_goes_to_on_demand_and_returns_once_spot_has_room(own, cluster, webhook, agent):
    home = f"{cluster.namespace}-home"
    cluster.add_namespace(home)

    def configured(**rule):
        policy = {"scale_interval": "0s", "warmup": "0s", "rules": [rule]}
        return settings(cluster, webhook, policy, version=2, placeholders={"namespace": home})

    with real.running(cluster) as karpenter:
        karpenter.add_pool("spot", consolidate_after="0s", weight=2)
        cluster.create(lab.stateful_set("bert", 2, nodeSelector=own,
                                        annotations={"gputide/restartable": "true"}))
        first = workers_on(cluster, "spot")
        agent.start(configured(name="stormy", place="on-demand"))
        explained(agent, "bert", "no-place")
        for command in (["check", "--live"], ["doctor"]):
            assert "no node and no NodePool" in " ".join(
                agent.cli(*command, status=None).stdout.split())
        webhook.wait_message("add such a NodePool")
        assert uids(cluster.pods("bert")) == uids(first)

        karpenter.set_boot_time("8s")
        karpenter.add_pool("on-demand", capacity="on-demand", consolidate_after="0s")
        lab.wait_for(lambda: len(cluster.list("NodeClaim")) == 4, "two nodes to be bought")
        assert uids(cluster.pods("bert", "Running")) == uids(first)
        second = workers_on(cluster, "on-demand")
        lab.wait_for(lambda: len(karpenter.nodes()) == 2, "the spot nodes to go", PATIENCE)

        limit(cluster, "spot", 0)
        agent.configure(configured(name="stormy", when="job.size > 2", place="on-demand"))
        agent.restart()
        explained(agent, "bert", "awaiting-place")
        lab.stays(lambda: uids(cluster.pods("bert", "Running")) == uids(second), "its workers", 10)
        limit(cluster, "spot", 64)
        workers_on(cluster, "spot")
        lab.wait_for(lambda: len(cluster.list("NodeClaim")) == 2, "the others to go", PATIENCE)
        template = cluster.get("StatefulSet", "bert")["spec"]["template"]
        assert template["spec"].get("nodeSelector", {}) == own
        assert resizes(agent, "bert") == [(2, 2), (2, 2)]
        assert not cluster.list("Pod", namespace=home)
