"""A job keeps its nodes through a planned restart, against the real scheduler."""

import json
import shlex

import lab
from lab.kube import ALL_NAMESPACES
from operators import KINDS, controller_for, real_controller
from operators import karpenter as real
from operators.story import uids

RESERVATIONS = "gputide/reservation"


def settings(cluster, size=None):
    return {"version": 2, "mode": "enforce", "kubernetes": cluster.config(), "policies": [{
        "name": "research", "selector": "team=research", "on_preemption": "migrate",
        "resize_by": "restart", "warmup": "0s", "scale_interval": "1s",
        "rules": [{"name": "wanted", "for": "0s", "scale": str(size)}] if size else []}]}


def nodes_of(pods):
    return [pod["spec"]["nodeName"] for pod in pods]


def restarted(cluster, before, size, app="bert"):
    def all_new():
        pods = cluster.pods(app, "Running")
        return len(pods) == size and not set(uids(pods)) & set(uids(before)) and pods

    return lab.wait_for(all_new, f"{size} new workers of {app}", 150)


def reserved(cluster):
    return sorted((pod["metadata"]["labels"][RESERVATIONS], pod["spec"]["nodeName"])
                  for pod in cluster.list("Pod", RESERVATIONS))


def add_waiting_pods(cluster, **spec):
    """One is in another namespace, and has the job's own labels. None can use an on-demand node."""
    elsewhere = f"{cluster.namespace}-other"
    cluster.add_namespace(elsewhere)
    labels = cluster.pods("bert")[0]["metadata"]["labels"]
    for name in "abc":
        pod = lab.pod(name, labels={"waits": "yes"}, **spec)
        if name == "c":
            pod["metadata"].update(namespace=elsewhere, labels={**labels, "waits": "yes"})
        cluster.create(pod)
    lab.wait_for(lambda: all(pod["status"].get("conditions") for pod in waiting(cluster)),
                 "the scheduler to try them")


def waiting(cluster):
    return [pod for pod in cluster.list("Pod", "waits", namespace=ALL_NAMESPACES)
            if not pod["spec"].get("nodeName")]


def test_three_pods_wait_and_the_job_keeps_four_nodes_of_four(cluster, agent):
    cluster.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
                    "metadata": {"name": cluster.namespace}, "value": 100})
    cluster.add_nodes(4)
    cluster.create(lab.indexed_job("bert", 4, priorityClassName=cluster.namespace))
    pods = cluster.wait_running("bert", 4)
    add_waiting_pods(cluster, priorityClassName=cluster.namespace,
                     nodeSelector={"eks.amazonaws.com/capacityType": "SPOT"})
    agent.start(settings(cluster))

    # A notice by command leaves no taint, so each doomed node stays open and empty.
    doomed = []
    for index in (1, 0, 3):
        sound = nodes_of(pods)
        doomed.append(sound.pop(index))
        cluster.patch("Node", doomed[-1], {"metadata": {"labels": {
            "eks.amazonaws.com/capacityType": "ON_DEMAND"}}})
        sound += cluster.add_nodes(1, spot=False)
        agent.cli("notify", doomed[-1], "--in", "40s")
        pods = restarted(cluster, pods, 4)
        assert sorted(nodes_of(pods)) == sorted(sound)
        lab.wait_for(lambda: reserved(cluster) == [("doomed", node) for node in sorted(doomed)],
                     "only the doomed nodes to stay reserved")
    assert len(waiting(cluster)) == 3
    for node in doomed:
        cluster.delete("Node", node)
    lab.wait_for(lambda: not reserved(cluster), "the last reservations to go")


def test_two_jobs_on_the_same_nodes_restart_at_once_and_a_higher_priority_wins(cluster, agent):
    cluster.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
                    "metadata": {"name": cluster.namespace}, "value": 100})
    cluster.add_nodes(1, gpus=6)
    cluster.add_nodes(1, gpus=0)
    for name in ("bert", "gpt"):
        cluster.create(lab.indexed_job(name, 3))
    before = cluster.wait_running("bert", 3) + cluster.wait_running("gpt", 3)
    add_waiting_pods(cluster)
    cluster.kubelet.linger("bert")
    agent.start(settings(cluster, 2))

    # While bert is still saving, gpt is back beside its reservation, and nobody else has come.
    restarted(cluster, before, 2, "gpt")
    assert ("keep", "node-0") in reserved(cluster)
    assert len(waiting(cluster)) == 3
    cluster.create(lab.pod("urgent", labels={"app": "urgent"}, priorityClassName=cluster.namespace))
    cluster.wait_running("urgent", 1)


def test_with_the_agent_dead_the_notes_command_is_enough(cluster, agent):
    cluster.add_nodes(4)
    cluster.add_nodes(1, gpus=0)
    cluster.create(lab.indexed_job("bert", 4))
    before = cluster.wait_running("bert", 4)
    add_waiting_pods(cluster)
    cluster.kubelet.linger("bert")
    agent.start(settings(cluster, 3))
    lab.wait_for(lambda: cluster.get("Job", "bert")["spec"]["suspend"], "the stop")
    agent.kill()
    cluster.kubelet.release()
    lab.wait_for(lambda: len(waiting(cluster)) == 2, "the node that it gave up to be taken")

    # A namespace with the strictest Pod Security level and a spent quota takes such a pod too.
    strict = f"{cluster.namespace}-other"
    cluster.patch("Namespace", strict, {"metadata": {"labels": {
        "pod-security.kubernetes.io/enforce": "restricted"}}})
    cluster.create({"apiVersion": "v1", "kind": "ResourceQuota",
                    "metadata": {"name": "spent", "namespace": strict},
                    "spec": {"hard": {"requests.cpu": "0", "limits.memory": "0"}}})
    lab.wait_for(lambda: cluster.get("ResourceQuota", "spent", strict)["status"].get("used"),
                 "the quota to be in force")
    cluster.request("POST", f"/api/v1/namespaces/{strict}/pods?dryRun=All", {
        "metadata": {"name": "copy"}, "spec": cluster.list("Pod", RESERVATIONS)[0]["spec"]})

    note = json.loads(cluster.get("Job", "bert")["metadata"]["annotations"]["gputide/stopped"])
    cluster.patch("Job", "bert", json.loads(shlex.split(note["start_now"])[-1]))
    restarted(cluster, before, 3)
    # The garbage collector takes the reservations with the job, and the nodes are open again.
    cluster.delete("Job", "bert", propagationPolicy="Background")
    lab.wait_for(lambda: "keep" not in dict(reserved(cluster))
                 and not cluster.list("Pod", "app=bert"), "them to go")
    # What only keeps the job off a node stays until its deadline.
    assert all(pod["spec"]["activeDeadlineSeconds"] for pod in cluster.list("Pod", RESERVATIONS))
    # The scheduler can take five minutes to try a pod again that a reservation has turned away.
    cluster.create(lab.pod("late", labels={"app": "late"}))
    cluster.wait_running("late", 1)


class TestKarpenter:
    __test__ = real.AVAILABLE

    def test_it_neither_removes_nor_buys_a_node_in_the_gap(self, cluster, agent):
        with real.running(cluster) as karpenter:
            karpenter.add_pool(consolidate_after="0s")
            cluster.create(lab.indexed_job("bert", 3, terminationGracePeriodSeconds=60))
            before = restarted(cluster, [], 3)
            claims = uids(cluster.list("NodeClaim"))
            # Karpenter buys no node for a pod with this kind of affinity.
            add_waiting_pods(cluster, affinity={"nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
                    {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
                    for node in nodes_of(before)]}}})
            # One worker saves for longer than Karpenter needs to remove the others' nodes.
            cluster.kubelet.on_sigterm(before[2]["metadata"]["name"], after=45)
            agent.start(settings(cluster, 2))
            restarted(cluster, before, 2)
            assert uids(cluster.list("NodeClaim")) <= claims
            assert len(waiting(cluster)) >= 2


class TestVolcano:
    __test__ = bool(real_controller("volcano-controller-manager"))

    def test_its_scheduler_honours_reservations(self, cluster, agent):
        cluster.add_nodes(4)
        with controller_for(cluster, KINDS["volcano"]):
            cluster.create(lab.stateful_set("bert", 4, schedulerName="volcano"))
            before = cluster.wait_running("bert", 4)
            add_waiting_pods(cluster, schedulerName="volcano")
            cluster.kubelet.on_sigterm("bert-3", after=5)
            agent.start(settings(cluster, 3))
            restarted(cluster, before, 3)
            lab.wait_for(lambda: len(waiting(cluster)) == 2, "the spare node to be taken")
