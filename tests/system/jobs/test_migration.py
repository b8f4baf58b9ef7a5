"""A migration, and the way back, under the real Job controller and scheduler."""

import lab
from losses import add_own_nodes, launch, resizes, settings


def test_a_job_leaves_a_doomed_node_in_one_restart_and_comes_back(cluster, webhook, agent):
    add_own_nodes(cluster, 3)
    job = lab.indexed_job("bert", 3)
    job["spec"]["backoffLimit"] = 0
    nodes = launch(cluster, job, 3)
    agent.start(settings(cluster, webhook, {"save_time": "5s"}, version=2))

    agent.cli("notify", nodes[1], "--in", "2m")
    webhook.wait_message("it trains on until there is room for 1 more")
    assert agent.json("explain", "bert")["reason"] == "awaiting-room"
    agent.cli("notify", nodes[1], "--in", "15s")
    webhook.wait_message("with 2 workers instead of 3")
    lab.wait_for(lambda: resizes(agent, "bert") == [(3, 2)], "the restart")
    assert nodes[1] not in [pod["spec"]["nodeName"] for pod in cluster.wait_running("bert", 2)]

    cluster.remove_node(nodes[1])
    cluster.add_nodes(1)
    cluster.wait_running("bert", 3)
    assert resizes(agent, "bert") == [(3, 2), (2, 3)]
    assert not cluster.get("Job", "bert")["status"].get("failed")
