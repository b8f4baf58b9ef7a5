"""gputide/status on the real API server."""

import json
import threading

import lab
from losses import launch, settings


def test_a_status_whose_reply_is_late_makes_no_resize_conflict(cluster, proxy, agent):
    def land_unseen(request):
        proxy.silence_watches()
        reply = proxy.forward(request)
        landed.set()
        resized.wait(60)
        return reply

    def patches():
        return [request for request in proxy.writes() if "/jobs/" in request.path]

    landed, resized = threading.Event(), threading.Event()
    cluster.add_nodes(3)
    nodes = launch(cluster, lab.indexed_job("bert", 3, annotations={"gputide/min": "2"}), 3)
    proxy.inject(land_unseen, lambda request: request.method == "PATCH", times=1)
    agent.start(settings(cluster, policy={"on_preemption": "scale-in", "resize_by": "in-place"},
                         version=2, kubernetes=cluster.config(proxy.url)))
    assert landed.wait(60)
    metadata = cluster.get("Job", "bert")["metadata"]
    status = json.loads(metadata["annotations"]["gputide/status"])
    assert (status["policy"], status["reason"], status["min"]) == ("research", "no-rule", 2)
    assert metadata["generation"] == 1

    agent.cli("notify", nodes[2], "--in", "2m")
    cluster.wait_size("Job", "bert", 2)
    assert len(patches()) == 2
    resized.set()
