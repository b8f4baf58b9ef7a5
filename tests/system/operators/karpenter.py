"""The real Karpenter with its kwok provider, which buys Nodes that have no machine behind them.

GPUTIDE_OPERATORS must hold the program as `karpenter`, and its CRDs in `karpenter-crds/`.
"""

import contextlib
import http.client
import json
import socket
import threading
from pathlib import Path
from typing import Iterator

import lab
from lab import Cluster, Object
from lab.objects import GPU_TAINT, timestamp

from .real import Run, real_controller

AVAILABLE = bool(real_controller("karpenter") and real_controller("karpenter-crds"))
PATIENCE = 150  # it looks for nodes to disrupt every 10 s, and checks each plan for 15 s
ZONE = "us-west-2a"
SMALL, LARGE = "g5.xlarge", "g5.12xlarge"
Types = dict[str, tuple[int, float, float]]  # GPUs, spot price and on-demand price
# One large node is cheaper than two small ones.
TYPES: Types = {SMALL: (1, 1.0, 3.0), LARGE: (2, 1.5, 4.5)}

_CAPACITY = "karpenter.sh/capacity-type"
_CRD = "CustomResourceDefinition"


def price_file(types: Types) -> str:
    return "zone,instance_type,price,on_demand\n" + "".join(
        f"{ZONE},{name},{spot},{on_demand}\n" for name, (_, spot, on_demand) in types.items())


PRICES = price_file(TYPES)


def workers(cluster: Cluster, size: int) -> list[Object]:
    """Waits until that many workers of the job bert run."""
    def look() -> list[Object]:
        pods = cluster.pods("bert", "Running")
        return pods if len(pods) == size else []

    return lab.wait_for(look, f"{size} running workers", PATIENCE)


def _one_of(key: str, *values: str) -> Object:
    return {"key": key, "operator": "In", "values": list(values)}


def _instance_types(types: Types) -> list[Object]:
    return [{
        "name": name, "architecture": "amd64", "operatingSystems": ["linux"],
        "resources": {"cpu": "32", "memory": "128Gi", "nvidia.com/gpu": str(gpus)},
        "offerings": [{"Price": price, "Available": True, "Requirements": [
            _one_of(_CAPACITY, capacity), _one_of("topology.kubernetes.io/zone", ZONE)]}
                      for capacity, price in (("spot", spot), ("on-demand", on_demand))],
    } for name, (gpus, spot, on_demand) in types.items()]


class Karpenter:
    def __init__(self, cluster: Cluster, log_path: Path):
        self.cluster, self.log_path = cluster, log_path

    def add_pool(self, name: str = "gpus", *, types: tuple[str, ...] = (SMALL,),
                 capacity: str = "spot", consolidate_after: str = "Never", gpus: int = 64,
                 weight: int = 1, moves_pods: bool = False, **node_spec: object) -> None:
        """`gpus` is its limit. Further keywords are fields of its nodes' template."""
        policy = "WhenEmptyOrUnderutilized" if moves_pods else "WhenEmpty"
        self.cluster.create({
            "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
            "spec": {
                "weight": weight, "limits": {"nvidia.com/gpu": str(gpus)},
                "disruption": {"consolidateAfter": consolidate_after, "consolidationPolicy": policy,
                               "budgets": [{"nodes": "100%"}]},
                "template": {"spec": {
                    "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass",
                                     "name": "default"},
                    "requirements": [_one_of("node.kubernetes.io/instance-type", *types),
                                     _one_of(_CAPACITY, capacity)],
                    "taints": [GPU_TAINT], **node_spec}}}})

    def nodes(self) -> list[str]:
        return [node["metadata"]["name"] for node in self.cluster.list("Node")
                if "karpenter.sh/nodepool" in node["metadata"]["labels"]]

    def drift(self, pool: str = "gpus") -> None:
        """Edits the pool, so that Karpenter replaces the nodes that it has now."""
        self.cluster.patch("NodePool", pool,
                           {"spec": {"template": {"metadata": {"labels": {"edited": "true"}}}}})

    def set_boot_time(self, duration: str) -> None:
        """From then on, a node joins this long after it is bought."""
        self.cluster.patch("KWOKNodeClass", "default",
                           {"spec": {"nodeRegistrationDelay": duration}})

    def terminate(self, node: str) -> None:
        """Begins its drain, as Karpenter does when a node expires or is interrupted."""
        for claim in self.cluster.list("NodeClaim"):
            if claim.get("status", {}).get("nodeName") == node:
                self.cluster.delete("NodeClaim", claim["metadata"]["name"])

    def announce_interruption(self, node: str) -> None:
        """The Event of Karpenter's AWS provider. The kwok provider has no interruptions."""
        self.cluster.create({
            "apiVersion": "v1", "kind": "Event", "type": "Warning", "reason": "SpotInterrupted",
            "metadata": {"generateName": "interruption.", "namespace": "default"},
            "involvedObject": {"kind": "Node", "name": node}, "lastTimestamp": timestamp(),
            "message": "Spot interruption warning was triggered"})


def _boot_nodes(cluster: Cluster, stopped: threading.Event) -> None:
    """Does what a new machine's kubelet would: reports Ready, and the true capacity."""
    while not stopped.wait(0.3):
        with contextlib.suppress(OSError, http.client.HTTPException, lab.ApiError):
            for event in cluster.watch("Node", labelSelector="karpenter.sh/nodepool",
                                       timeoutSeconds=10):
                node = event["object"]
                if event["type"] == "ADDED" and not node["status"].get("conditions"):
                    cluster.patch_status("Node", node["metadata"]["name"], {
                        "capacity": node["status"]["allocatable"],
                        "conditions": lab.node("any")["status"]["conditions"]})


def _install_crds(cluster: Cluster, cleanup: contextlib.ExitStack) -> None:
    def remove(name: str) -> None:
        cluster.delete(_CRD, name)
        lab.wait_for(lambda: not cluster.find(_CRD, name), f"{name} to go")

    names = set()
    for path in sorted(real_controller("karpenter-crds").glob("*.yaml")):
        made = cluster.request("POST", cluster.path(_CRD), path.read_bytes(), "application/yaml")
        names.add(made["metadata"]["name"])
        cleanup.callback(remove, made["metadata"]["name"])
    lab.wait_for(lambda: names <= {f"{kind.plural}.{kind.group}" for kind in cluster.discover()},
                 "Karpenter's CRDs to be served")


def _release_claims(cluster: Cluster) -> None:
    for claim in cluster.list("NodeClaim"):
        with contextlib.suppress(lab.ApiError):
            cluster.patch("NodeClaim", claim["metadata"]["name"],
                          {"metadata": {"finalizers": None}})


@contextlib.contextmanager
def running(cluster: Cluster, types: Types = TYPES) -> Iterator[Karpenter]:
    # It listens on every interface, and has no flag against it.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise lab.Unavailable("Karpenter runs only where the network is loopback alone")
    with contextlib.ExitStack() as cleanup:
        _install_crds(cluster, cleanup)
        cleanup.callback(_release_claims, cluster)
        cluster.request("POST", cluster.path("KWOKNodeClass"), {
            "apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass",
            "metadata": {"name": "default"}, "spec": {}})
        run = Run(cluster, real_controller("karpenter"), cleanup)
        catalogue = run.folder / "instance-types.json"
        catalogue.write_text(json.dumps(_instance_types(types)))
        port = lab.free_port()
        process = run.start(
            "--disable-leader-election", f"--instance-types-file-path={catalogue}",
            f"--metrics-port={lab.free_port()}", f"--health-probe-port={port}",
            "--feature-gates=SpotToSpotConsolidation=true", "--batch-idle-duration=300ms")
        process.wait_until(lambda: socket.create_connection(("127.0.0.1", port)).close() or True)
        stopped = threading.Event()
        cleanup.callback(stopped.set)
        threading.Thread(target=_boot_nodes, args=(cluster, stopped), daemon=True).start()
        yield Karpenter(cluster, process.log_path)
