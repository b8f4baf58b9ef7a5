"""Plays one compressed day beside the real Karpenter, and keeps its own books."""

import contextlib
import random
import shutil
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

import lab
from lab import Cluster, Object
from operators import karpenter
from operators.karpenter import LARGE, SMALL

TYPES = {SMALL: (1, 0.40, 1.006), LARGE: (4, 2.27, 5.672)}
IDLE_HOURS = 8
RESTART_HOURS = 5 / 60  # without work, after any worker has come or gone
DRY_HOURS = (11, 15)  # in which spot has no large nodes to sell
RECLAIM_EVERY = 2


@dataclass(frozen=True)
class Job:
    name: str
    size: int
    gpus: int  # of each worker
    instance_type: str
    idle_from: int

    def is_idle(self, hour: float) -> bool:
        return 0 <= hour - self.idle_from < IDLE_HOURS


JOBS = (Job("bert", 8, 1, SMALL, 1), Job("llama", 8, 2, LARGE, 3), Job("vit", 16, 1, LARGE, 5),
        Job("whisper", 8, 1, SMALL, 8), Job("clip", 8, 1, LARGE, 10), Job("t5", 8, 1, SMALL, 12),
        Job("unet", 8, 1, LARGE, 14))


@dataclass
class Life:
    """Of a Node. Times are hours of the day."""
    instance_type: str
    spot: bool
    born: float
    gone: float = 24
    used: bool = False

    def cost(self) -> float:
        hours = min(self.gone, 24) - max(self.born, 0)
        return max(hours, 0) * TYPES[self.instance_type][1 if self.spot else 2]


@dataclass
class Books:
    nodes: dict[str, Life] = field(default_factory=dict)
    useful_work: float = 0  # GPU-hours
    restarts: int = 0
    sizes: list[tuple[float, str, int]] = field(default_factory=list)  # each change, but to 0
    reclaims: list[tuple[float, str]] = field(default_factory=list)  # for each job that was hit
    report: Object = field(default_factory=dict)
    replay: Object = field(default_factory=dict)

    def bill(self) -> float:
        return sum(life.cost() for life in self.nodes.values())


def is_ready(pool: Object) -> bool:
    return any(each["type"] == "Ready" and each["status"] == "True"
               for each in pool.get("status", {}).get("conditions", []))


class Day:
    def __init__(self, cluster: Cluster, autoscaler: karpenter.Karpenter, seconds: float):
        self.cluster, self.autoscaler = cluster, autoscaler
        self.hour_seconds = seconds / 24
        self.began = float("inf")
        self.books = Books()
        self._sizes = {job.name: job.size for job in JOBS}
        self._workers: dict[str, set[str]] = {}
        self._works_from = {job.name: 0.0 for job in JOBS}

    def hour(self) -> float:
        return max((time.monotonic() - self.began) / self.hour_seconds, -1)

    def span(self, minutes: float) -> str:
        return f"{round(minutes / 60 * self.hour_seconds * 1000)}ms"

    def follow(self, kind: str, note: Callable[[str, Object], None]) -> None:
        def run() -> None:
            with contextlib.suppress(OSError):  # the server goes first
                for event in self.cluster.watch(kind, timeoutSeconds=86400):
                    note(event["type"], event["object"])

        threading.Thread(target=run, daemon=True).start()

    def note_node(self, change: str, node: Object) -> None:
        name, labels = node["metadata"]["name"], node["metadata"]["labels"]
        if change == "ADDED":
            self.books.nodes[name] = Life(labels["node.kubernetes.io/instance-type"],
                                          labels["karpenter.sh/capacity-type"] == "spot",
                                          self.hour())
        elif change == "DELETED":
            self.books.nodes[name].gone = self.hour()

    def note_job(self, _: str, job: Object) -> None:
        name, size = job["metadata"]["name"], job["spec"]["replicas"]
        if size and size != self._sizes[name]:
            self._sizes[name] = size
            self.books.sizes.append((self.hour(), name, size))

    def running(self, job: Job) -> list[Object]:
        return sorted((pod for pod in self.cluster.kubelet.pods()
                       if pod["metadata"].get("labels", {}).get("app") == job.name
                       and pod["status"]["phase"] == "Running"
                       and "deletionTimestamp" not in pod["metadata"]),
                      key=lambda pod: pod["metadata"]["name"])

    def count_work(self, since: float, hour: float) -> None:
        for job in JOBS:
            pods = self.running(job)
            workers = {pod["metadata"]["uid"] for pod in pods}
            if workers != self._workers.setdefault(job.name, workers):
                self.books.restarts += hour >= self._works_from[job.name] and bool(pods)
                self._workers[job.name] = workers
                self._works_from[job.name] = hour + RESTART_HOURS * bool(pods)
            if not job.is_idle(hour) and hour >= self._works_from[job.name]:
                self.books.useful_work += len(pods) * job.gpus * (hour - since)
            for pod in pods:
                if life := self.books.nodes.get(pod["spec"]["nodeName"]):
                    life.used = True

    def reclaim(self, job: Job, draw: float) -> None:
        """Karpenter's AWS provider answers a notice with its Event, and drains at once."""
        nodes = [pod["spec"]["nodeName"] for pod in self.running(job)]
        nodes = [node for node in nodes if self.books.nodes[node].spot]
        if not nodes:
            return
        node = nodes[int(draw * len(nodes))]
        self.books.reclaims += [(self.hour(), each.name) for each in JOBS if any(
            pod["spec"]["nodeName"] == node for pod in self.running(each))]
        self.autoscaler.announce_interruption(node)
        self.autoscaler.terminate(node)

    def limit_large_spot(self, gpus: int) -> None:
        self.cluster.patch("NodePool", "large-spot",
                           {"spec": {"limits": {"nvidia.com/gpu": str(gpus)}}})

    def events(self, seed: int) -> list[tuple[float, Callable[[], None]]]:
        """The same jobs are hit at the same times, however many nodes they have then."""
        chance = random.Random(seed)
        events: list[tuple[float, Callable[[], None]]] = [
            (DRY_HOURS[0], lambda: self.limit_large_spot(0)),
            (DRY_HOURS[1], lambda: self.limit_large_spot(999))]
        for hour in range(1, 23, RECLAIM_EVERY):
            is_dry = DRY_HOURS[0] <= hour < DRY_HOURS[1]
            job = chance.choice([job for job in JOBS if job.instance_type == LARGE or not is_dry])
            events.append((hour + chance.random(),
                           lambda job=job, draw=chance.random(): self.reclaim(job, draw)))
        return sorted(events, key=lambda event: event[0])

    def submit(self) -> None:
        common: dict[str, Any] = {"consolidate_after": "0s", "moves_pods": True, "gpus": 999}
        self.autoscaler.add_pool("small-spot", types=(SMALL,), weight=10, **common)
        self.autoscaler.add_pool("large-spot", types=(LARGE,), weight=10, **common)
        self.autoscaler.add_pool("on-demand", types=(SMALL, LARGE), capacity="on-demand", **common)
        self.autoscaler.set_boot_time(f"{round(3 / 60 * self.hour_seconds)}s")
        lab.wait_for(lambda: all(map(is_ready, self.cluster.list("NodePool"))), "the pools")
        self.follow("Node", self.note_node)
        for job in JOBS:
            # A Job would wait up to 6 real minutes before it replaced an evicted pod.
            self.cluster.create(lab.stateful_set(
                job.name, job.size, gpus=job.gpus,
                nodeSelector={"node.kubernetes.io/instance-type": job.instance_type}))
        self.follow("StatefulSet", self.note_job)
        lab.wait_for(lambda: all(len(self.running(job)) == job.size for job in JOBS),
                     "every worker to run", 300)

    def config(self, agent: lab.Agent, exporter: lab.Exporter, spot_only: bool) -> Object:
        # Its money is then that of a whole day.
        faster = 3600 / self.hour_seconds
        prices = {name: (gpus, spot * faster, on_demand * faster)
                  for name, (gpus, spot, on_demand) in TYPES.items()}
        restore = "job.size < job.initial and gpu.util > 50" + " and offer.ratio < 0.7" * spot_only
        return {
            "version": 2, "kubernetes": self.cluster.config(),
            "prices": [{"provider": "file",
                        "path": str(agent.write("prices.csv", karpenter.price_file(prices)))}],
            "gpu": {"provider": "exporter", "urls": (exporter.metrics_url,), "poll": "500ms"},
            "fleet_brake": {"window": self.span(5)},
            "policies": [{
                "name": "research", "selector": "team=research", "min": 1, "max": 16,
                "scale_interval": self.span(10), "warmup": self.span(5), "save_time": "1s",
                "pending_timeout": "1m",  # Karpenter's own delays are not compressed
                "rules": [
                    {"name": "idle", "when": "gpu.util < 20", "for": self.span(15), "scale": "min"},
                    {"name": "restore", "when": restore, "for": self.span(5),
                     "scale": "initial"}]}]}

    def play(self, exporter: lab.Exporter, seed: int) -> None:
        events, since = self.events(seed), 0.0
        self.began = time.monotonic()
        while (hour := self.hour()) < 24:
            for job in JOBS:
                exporter.set_job(job.name, 2 if job.is_idle(hour) else 90)
            while events and events[0][0] <= hour:
                events.pop(0)[1]()
            self.count_work(since, hour)
            since = hour
            time.sleep(0.1)


def play(mode: str, seconds: float, seed: int, spot_only: bool, keep: Path | None) -> Books:
    with contextlib.ExitStack() as stack:
        cluster = Cluster(stack.enter_context(contextlib.closing(lab.ControlPlane())))
        day = Day(cluster, stack.enter_context(karpenter.running(cluster, TYPES)), seconds)
        exporter = stack.enter_context(contextlib.closing(lab.Exporter()))
        exporter.reset(cluster.namespace, cluster.kubelet.pods)
        agent = stack.enter_context(contextlib.closing(lab.Agent()))
        day.submit()
        config = {"mode": mode, **day.config(agent, exporter, spot_only)}
        if spot_only:
            config["placeholders"] = {"namespace": f"{cluster.namespace}-gputide"}
            cluster.add_namespace(config["placeholders"]["namespace"])
        agent.start(config)
        day.play(exporter, seed)
        agent.stop()
        day.books.report = agent.json("report")["totals"][0]
        day.books.replay = agent.json("replay", "--recorded")
        if keep:
            agent.cli("report", "--html", "report.html")
            shutil.copytree(agent.folder, keep / mode, dirs_exist_ok=True)
            (keep / mode / "books.txt").write_text("".join(
                f"{line}\n" for line in (*day.books.nodes.items(), *day.books.sizes,
                                         *day.books.reclaims)))
            shutil.copy(day.autoscaler.log_path, keep / mode)
        return day.books
