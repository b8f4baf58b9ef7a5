"""Placeholders and protection beside the real Karpenter. Collected only with GPUTIDE_OPERATORS."""

import pytest

import lab
from losses import resizes, settings
from operators import karpenter as real
from operators.karpenter import PATIENCE, workers
from operators.story import uids

__test__ = real.AVAILABLE


@pytest.fixture
def karpenter(cluster):
    with real.running(cluster) as running:
        running.add_pool(consolidate_after="0s")
        yield running


def nodes_of(pods):
    return {pod["spec"]["nodeName"] for pod in pods}


def start(cluster, agent, webhook, size, **policy):
    home = f"{cluster.namespace}-home"
    cluster.add_namespace(home)
    cluster.create(lab.indexed_job("bert", size))
    pods = workers(cluster, size)
    agent.start(settings(cluster, webhook, {"on_preemption": "migrate", **policy},
                         placeholders={"namespace": home}))
    if policy.get("protect_workers"):
        lab.wait_for(lambda: all("karpenter.sh/do-not-disrupt" in pod["metadata"]["annotations"]
                                 for pod in cluster.pods("bert")), "the workers to be protected")
    return pods


def train_until_a_node_joins(cluster, karpenter, before):
    def has_joined():
        are_untouched = uids(cluster.pods("bert", "Running")) == uids(before)
        new = set(karpenter.nodes()) - nodes_of(before)
        assert new or are_untouched, "a worker was stopped before the node was there"
        return new

    return lab.wait_for(has_joined, "a new node", PATIENCE)


def check_one_restart(cluster, agent, before, doomed, new):
    lab.wait_for(lambda: not uids(cluster.pods("bert")) & uids(before), "the restart", PATIENCE)
    after = workers(cluster, len(before))
    assert nodes_of(after) == nodes_of(before) - {doomed} | new
    lab.stays(lambda: uids(cluster.pods("bert")) == uids(after), "the new workers", 5)
    assert resizes(agent, "bert") == [(len(before), len(before))]
    assert not cluster.get("Job", "bert")["status"].get("failed")
    assert not cluster.list("Pod", namespace=f"{cluster.namespace}-home")
    bought = {claim["status"].get("nodeName") for claim in cluster.list("NodeClaim")}
    assert bought - {doomed} == nodes_of(after)


@pytest.mark.parametrize("drains", [False, True], ids=["notice", "drain-too"])
def test_a_job_trains_through_the_warning_and_restarts_once(cluster, karpenter, webhook, agent,
                                                            drains):
    before = start(cluster, agent, webhook, 3, protect_workers=drains)
    karpenter.set_boot_time("60s")
    doomed = before[1]["spec"]["nodeName"]
    if drains:
        karpenter.terminate(doomed)
    karpenter.announce_interruption(doomed)
    new = train_until_a_node_joins(cluster, karpenter, before)
    check_one_restart(cluster, agent, before, doomed, new)
    if drains:
        lab.wait_for(lambda: doomed not in karpenter.nodes(), "the drain to end", PATIENCE)


@pytest.mark.parametrize("cause", ["drift", "expiry"])
def test_protection_turns_a_drain_into_a_migration(cluster, karpenter, webhook, agent, cause):
    before = start(cluster, agent, webhook, 1, protect_workers=True)
    karpenter.set_boot_time("15s")
    doomed = before[0]["spec"]["nodeName"]
    if cause == "drift":
        karpenter.drift()
    else:
        karpenter.terminate(doomed)
    new = train_until_a_node_joins(cluster, karpenter, before)
    check_one_restart(cluster, agent, before, doomed, new)
    lab.wait_for(lambda: doomed not in karpenter.nodes(), "the drain to end", PATIENCE)


def test_growth_is_written_once_its_nodes_are_there(cluster, karpenter, webhook, agent):
    before = start(cluster, agent, webhook, 1, warmup="0s",
                   rules=[{"name": "more", "for": "3s", "when": "job.size > 0", "scale": "3"}])
    karpenter.set_boot_time("15s")
    lab.wait_for(lambda: len(cluster.list("NodeClaim")) == 3, "two nodes to be bought")
    assert cluster.size("Job", "bert") == 1
    assert uids(workers(cluster, 3)) > uids(before)
    lab.stays(lambda: len(cluster.list("NodeClaim")) == 3, "the number of nodes", 5)
    assert resizes(agent, "bert") == [(1, 3)]
