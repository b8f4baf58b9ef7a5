"""Placeholders on the real control plane. The test is the node autoscaler."""

import lab
from losses import launch, resizes, settings

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
GROWS = {"warmup": "0s", "rules": [{"name": "more", "for": "0s", "scale": "3"}]}


def add_home(cluster):
    """The placeholders' namespace, which is not among those that the agent is told to watch."""
    name = f"{cluster.namespace}-home"
    cluster.create({"apiVersion": "v1", "kind": "Namespace",
                    "metadata": {"name": name, "labels": RESTRICTED}})
    return name


def uids(cluster, home):
    return {pod["metadata"]["uid"] for pod in cluster.list("Pod", namespace=home)}


def test_growth_gets_its_node_first_and_a_crash_leaves_nothing(cluster, agent):
    home = add_home(cluster)
    cluster.add_nodes(2)
    job = lab.indexed_job("bert", 2, nodeSelector={"kubernetes.io/os": "linux"},
                          serviceAccountName="trainer",
                          tolerations=[{"key": "team", "operator": "Equal", "value": "ml"}],
                          volumes=[{"name": "token", "secret": {"secretName": "hub"}}])
    job["spec"]["template"]["spec"]["containers"][0].update(
        command=["train"], resources={"requests": {"cpu": "1500m"},
                                      "limits": {"nvidia.com/gpu": "1"}})
    for node in ("node-0", "node-1"):
        cluster.patch("Node", node, {"metadata": {"labels": {"kubernetes.io/os": "linux"}}})
    launch(cluster, job, 2)
    config = settings(cluster, policy=GROWS, placeholders={"namespace": home, "expire_after": "6s"})
    agent.start(config)

    pod, = lab.wait_for(lambda: cluster.list("Pod", namespace=home), "a placeholder")
    spec = pod["spec"]
    assert spec["containers"][0]["resources"]["requests"] == {
        "cpu": "1500m", "memory": "0", "nvidia.com/gpu": "1"}
    assert spec["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert {"key": "team", "operator": "Equal", "value": "ml"} in spec["tolerations"]
    assert not {"volumes", "serviceAccountName"} & spec.keys()
    assert "command" not in spec["containers"][0] and "app" not in pod["metadata"]["labels"]
    assert "waits for a node" in agent.cli("explain", "bert").stdout

    agent.kill()
    lab.wait_for(lambda: not uids(cluster, home) and not cluster.list("Job", namespace=home),
                 "the placeholder and its owner to expire")

    agent.start(config)
    lab.wait_for(lambda: uids(cluster, home), "another placeholder")
    assert cluster.size("Job", "bert") == 2
    node = lab.node("bought")
    node["metadata"]["labels"]["kubernetes.io/os"] = "linux"
    cluster.create(node)
    cluster.wait_running("bert", 3)
    assert resizes(agent, "bert") == [(2, 3)] and not uids(cluster, home)


def test_a_restarted_agent_adopts_a_placeholder_and_protects(cluster, agent):
    home = add_home(cluster)
    cluster.add_nodes(2)
    launch(cluster, lab.indexed_job("bert", 2), 2)
    policy = {**GROWS, "on_preemption": "migrate", "protect_workers": True}
    config = settings(cluster, policy=policy, placeholders={"namespace": home})
    agent.start(config)
    pod, = lab.wait_for(lambda: cluster.list("Pod", namespace=home), "a placeholder")
    lab.wait_for(lambda: all("karpenter.sh/do-not-disrupt" in worker["metadata"]["annotations"]
                             for worker in cluster.pods("bert")), "the workers to be protected")
    agent.kill()
    agent.start(config)
    lab.wait_for(lambda: cluster.get("Pod", pod["metadata"]["name"], home)["metadata"]
                 ["ownerReferences"] != pod["metadata"]["ownerReferences"], "a new owner")
    assert uids(cluster, home) == {pod["metadata"]["uid"]}

    cluster.create({"apiVersion": "v1", "kind": "Event", "reason": "NotTriggerScaleUp",
                    "metadata": {"name": "declined", "namespace": home}, "message": "pool is full",
                    "involvedObject": {"kind": "Pod", "namespace": home,
                                       "name": pod["metadata"]["name"]}})
    lab.wait_for(lambda: "pool is full" in agent.cli("explain", "bert").stdout, "the answer")


def test_a_quota_that_refuses_placeholders_holds_up_no_migration(cluster, webhook, agent):
    home = add_home(cluster)
    cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"pods": "0"}},
                    "metadata": {"name": "none", "namespace": home}})
    lab.wait_for(lambda: cluster.get("ResourceQuota", "none", home).get("status"), "the quota")
    cluster.add_nodes(2)
    nodes = launch(cluster, lab.indexed_job("bert", 2), 2)
    agent.start(settings(cluster, webhook, {"on_preemption": "migrate", "save_time": "2m"},
                         placeholders={"namespace": home}))
    cluster.taint(nodes[0])
    lab.wait_for(lambda: resizes(agent, "bert") == [(2, 1)], "the migration")
    assert "exceeded quota" in str(webhook.wait_message("placeholder-refused"))
    assert len(webhook.matching("placeholder-refused")) == 1
