"""A rule's `place`, for the kinds whose node selector can change only while they are stopped."""

import lab
import pytest
from operators import controller_for
from operators.story import Story, explained

from test_kind_restarts import CASES

ON_DEMAND = {"name": "calm", "place": "on-demand"}


def capacities(cluster, pods):
    return {cluster.get("Node", pod["spec"]["nodeName"])["metadata"]["labels"][
        "eks.amazonaws.com/capacityType"] for pod in pods}


def wait_until_on(story, capacity):
    return lab.wait_for(lambda: capacities(story.cluster, pods := story.workers(2)) == {capacity}
                        and pods, f"its workers to run on {capacity}")


@pytest.mark.parametrize("case", [name for name in CASES if name in (
    "trainjob", "fixed-jobset", "pytorchjob-with-master")])
def test_a_job_of_fixed_size_goes_to_on_demand_and_back(case, cluster, proxy, agent):
    kind, build = CASES[case]
    cluster.add_nodes(2)
    story = Story(kind, cluster, proxy, agent, rules=[ON_DEMAND])
    with controller_for(cluster, kind):
        cluster.create(build("bert", 2))
        before = story.workers(2)
        agent.start(story.config)
        assert "capacityType=ON_DEMAND" in explained(agent, "bert", "no-place")["message"]
        assert 'rule "calm" cannot move it to on-demand' in agent.cli("check", "--live").stdout

        cluster.add_nodes(2, spot=False)
        wait_until_on(story, "ON_DEMAND")
        explained(agent, "bert", "fixed-size", place="on-demand")
        story.configure(None)
        agent.restart()
        after = wait_until_on(story, "SPOT")
        assert after[0]["spec"].get("nodeSelector") == before[0]["spec"].get("nodeSelector")
        assert "gputide/placed" not in cluster.get(kind.api, "bert")["metadata"]["annotations"]
        assert not any(child["status"].get("failed") for child in cluster.list("Job"))
