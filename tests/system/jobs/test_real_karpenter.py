"""gputide beside the real Karpenter. Collected only when GPUTIDE_OPERATORS has it."""

import itertools

import pytest

import lab
from losses import incidents, resizes, restarts_spent, settings
from operators import karpenter as real
from operators.karpenter import PATIENCE, workers
from operators.story import uids

__test__ = real.AVAILABLE


@pytest.fixture
def karpenter(cluster):
    with real.running(cluster) as running:
        yield running


def nodes_of(pods):
    return [pod["spec"]["nodeName"] for pod in pods]


def drift_until_replaced(cluster, karpenter, agent):
    old = set(karpenter.nodes())
    karpenter.drift()
    lab.wait_for(lambda: resizes(agent, "bert") or not old & set(karpenter.nodes()),
                 "the old nodes to go", PATIENCE)
    assert not resizes(agent, "bert")
    workers(cluster, len(old))


def test_a_job_grows_into_bought_nodes_shrinks_and_answers_a_notice(cluster, karpenter, webhook,
                                                                    agent):
    def configure(size):
        return settings(cluster, webhook, {
            "warmup": "0s", "scale_interval": "1s",
            "rules": [{"name": "wanted", "for": "0s", "scale": str(size)}] if size else []})

    def want(size):
        agent.configure(configure(size))
        agent.cli("reload")

    karpenter.add_pool(consolidate_after="1s")
    cluster.create(lab.indexed_job("bert", 1))
    workers(cluster, 1)
    agent.start(configure(4))
    grown = workers(cluster, 4)
    want(3)
    lab.wait_for(lambda: len(karpenter.nodes()) == 3, "the empty node to go", PATIENCE)
    want(None)

    karpenter.announce_interruption(nodes_of(grown)[2])
    assert uids(workers(cluster, 2)) == uids(grown[:2])
    assert resizes(agent, "bert") == [(1, 4), (4, 3), (3, 2)]
    webhook.wait_message("spot interruption")
    assert not webhook.matching("node-removal")


def test_drift_costs_a_job_no_worker(cluster, karpenter, webhook, agent):
    karpenter.add_pool()
    cluster.create(lab.indexed_job("bert", 2))
    workers(cluster, 2)
    agent.start(settings(cluster, webhook))
    drift_until_replaced(cluster, karpenter, agent)
    assert "removal by Karpenter" in str(webhook.wait_message("node-removal"))
    assert not webhook.matching("reclaim")
    assert restarts_spent(agent, "bert") == 2


def test_drift_is_not_heard_of_when_the_taint_is_ignored(cluster, karpenter, webhook, agent):
    karpenter.add_pool(terminationGracePeriod="48h")
    cluster.create(lab.indexed_job("bert", 2))
    workers(cluster, 2)
    agent.start(settings(cluster, webhook, preemption={
        "signals": [{"taint": "karpenter.sh/disrupted", "means": "ignore"}]}))
    drift_until_replaced(cluster, karpenter, agent)
    assert not webhook.matching("bert")


@pytest.mark.parametrize("mode", ["scale-in", "replace"])
def test_protected_workers_outlast_drift_but_not_a_notice(cluster, karpenter, webhook, agent, mode):
    karpenter.add_pool(terminationGracePeriod="48h")
    job = lab.indexed_job("bert", 2)
    job["spec"]["template"]["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    cluster.create(job)
    before = workers(cluster, 2)
    agent.start(settings(cluster, webhook, {"on_preemption": mode}))
    karpenter.drift()
    top = nodes_of(before)[1]
    lab.wait_for(lambda: uids(cluster.pods("bert")) != uids(before)
                 or "deletionTimestamp" in cluster.get("Node", top)["metadata"],
                 "Karpenter to begin with the top worker's node", PATIENCE)
    lab.stays(lambda: uids(cluster.pods("bert")) == uids(before), "the workers", 3)
    webhook.wait_message("held off by karpenter.sh/do-not-disrupt")
    lab.wait_for(lambda: incidents(agent)[top].get("deadline"), "the end of the grace period")

    cluster.add_nodes(1)  # Karpenter buys none for a pod that it may not evict
    karpenter.announce_interruption(top)
    lab.wait_for(lambda: uids(cluster.pods("bert")) & uids(before) == uids(before[:1]),
                 "the notice to be answered")
    assert cluster.size("Job", "bert") == (1 if mode == "scale-in" else 2)


def test_consolidation_and_a_rule_that_grows_come_to_rest(cluster, karpenter, agent):
    karpenter.add_pool(types=(real.SMALL, real.LARGE), consolidate_after="3s", moves_pods=True)
    cluster.create(lab.indexed_job("bert", 1))
    workers(cluster, 1)
    agent.start(settings(cluster, policy={
        "max": 3, "warmup": "0s", "scale_interval": "3s",
        "rules": [{"name": "more", "for": "0s", "scale": "+1"}]}))

    limits = itertools.count(65)

    def is_consolidated():
        # Karpenter passes over nodes that are new, and looks again only after an edit or 5 minutes.
        cluster.patch("NodePool", "gpus", {"spec": {"limits": {"nvidia.com/gpu": next(limits)}}})
        return len(karpenter.nodes()) == 2 and len(cluster.pods("bert", "Running")) == 3

    lab.wait_for(lambda: is_consolidated() or len(resizes(agent, "bert")) > 2,
                 "two small nodes to make way for a large one", PATIENCE)
    assert resizes(agent, "bert") == [(1, 2), (2, 3)]
    # Both nodes are drained together.
    assert restarts_spent(agent, "bert") == 1
