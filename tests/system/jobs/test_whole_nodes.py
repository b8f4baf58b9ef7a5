"""A shrink empties nodes, although the real scheduler and controllers spread the workers."""

import pytest

import lab
from losses import resizes, settings


@pytest.mark.parametrize("workload, resize_by", [(lab.indexed_job, "auto"),
                                                 (lab.deployment, "in-place")])
def test_half_of_the_workers_leave_one_of_two_nodes(cluster, agent, workload, resize_by):
    for name in ("left", "right"):
        cluster.create(lab.node(name, 2, instance_type="g5.12xlarge"))
    cluster.create(workload("bert", 4))
    cluster.wait_running("bert", 4)
    agent.start(settings(cluster, policy={
        "elastic": "assumed", "resize_by": resize_by, "warmup": "0s", "scale_interval": "1s",
        "rules": [{"name": "less", "scale": "-1"}]}, version=2))

    def left_nodes():
        return agent.json("explain", "bert").get("left_nodes")

    left, = lab.wait_for(left_nodes, "a node to be left")
    kept, = {pod["spec"]["nodeName"] for pod in cluster.wait_running("bert", 2)}
    assert {kept, left["node"]} == {"left", "right"}
    assert agent.json("explain", "bert")["reason"] == "no-node-freed"
    assert resizes(agent, "bert") == [(4, 2)]

    cluster.create(lab.pod("notebook", gpus=0, nodeName=left["node"]))
    lab.wait_for(lambda: "notebook has no controller" in agent.cli("explain", "bert").stdout,
                 "the pod to be named")
