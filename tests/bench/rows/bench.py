"""What the rows share: one control plane, its contents, and ways to observe a process."""

import contextlib
import functools
import json
import os
import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator

import lab
from lab import Object

from . import objects

POLICY: Object = {"name": "research", "selector": "team=research", "min": 1, "max": 16,
                  "rules": [{"name": "dear", "when": "price.ratio > 0.7", "scale": "min"}]}
PRICES = "instance_type,price,on_demand\ng5.xlarge,0.4,1.0\n"


@dataclass
class Row:
    measure: str
    ours: str
    beside: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = False


def pair(measure: str, ours: float, name: str, theirs: float, unit: str, most: float = 0) -> Row:
    """`most` is the highest ratio that meets the target, or 0 if there is none."""
    def shown(value: float) -> str:
        return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"

    return Row(measure, shown(ours), f"{name}: {shown(theirs)}", f"{ours / theirs:.2f}",
               f"ratio at most {most:.3g}" if most else "", ours <= most * theirs)


def in_parallel(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, items))


def megabytes(process: lab.Process, field: str = "VmRSS") -> float:
    """Resident memory now, or with "VmHWM" at its peak."""
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def cpu_seconds(process: lab.Process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_quiet(process: lab.Process) -> None:
    """Until it uses next to no CPU for half a second."""
    def quiet() -> bool:
        before = cpu_seconds(process)
        time.sleep(0.5)
        return cpu_seconds(process) - before < 0.025

    process.wait_until(quiet)


def wait_printed(process: lab.Process, text: str) -> None:
    """Looks often enough to be timed."""
    deadline = time.monotonic() + 300
    while text not in process.log():
        assert process.running and time.monotonic() < deadline, process.log()[-2000:]
        time.sleep(0.003)


class Run:
    """A gputide service that enforces POLICY, with a price file and a journal on disk."""

    def __init__(self, kubeconfig: Path, **settings: Any):
        self.agent = lab.Agent()
        self.agent.write("prices.csv", PRICES)
        self.agent.configure({
            "mode": "enforce", "kubernetes": {"kubeconfig": str(kubeconfig)}, "policies": [POLICY],
            "prices": [{"provider": "file", "path": "prices.csv"}], **settings})

    def __enter__(self) -> "Run":
        started = time.perf_counter()
        self.agent.start(wait=False)
        assert self.agent.process
        self.process = self.agent.process
        wait_printed(self.process, "ready:")
        self.start_seconds = time.perf_counter() - started
        wait_quiet(self.process)
        return self

    def __exit__(self, *exception: object) -> None:
        self.agent.close()


class Bench:
    """No scheduler or controller runs, so that the server does only what a row asks of it."""

    def __init__(self, bare_program: Path, quick: bool):
        self.bare_program = bare_program
        self.quick = quick
        self._cleanup = contextlib.ExitStack()

    def size(self, full: int) -> int:
        return max(full // 10, 1) if self.quick else full

    def close(self) -> None:
        self._cleanup.close()

    @functools.cached_property
    def cluster(self) -> lab.Cluster:
        plane = lab.ControlPlane(controllers=(), scheduler=False, kubelet=False)
        self._cleanup.callback(plane.close)
        return lab.Cluster(plane)

    def remove_jobs(self, jobs: list[str], size: int) -> None:
        pods = [f"{job}-{i}" for job in jobs for i in range(size)]
        for kind, names in (("Job", jobs), ("Pod", pods)):
            in_parallel(lambda name: self.cluster.delete(kind, name, gracePeriodSeconds=0), names)

    def add_job(self, name: str, nodes: list[str]) -> None:
        """An Indexed Job with one running worker on each of the nodes."""
        uid = self.cluster.create(objects.job(name, len(nodes)))["metadata"]["uid"]
        for index, node in enumerate(nodes):
            self.cluster.create(objects.worker(name, uid, index, node))
            self.cluster.patch_status("Pod", f"{name}-{index}", objects.running())

    @functools.cached_property
    def crowd(self) -> list[str]:
        """The names of 10,000 pods of other teams, on 100 nodes."""
        nodes = self.cluster.add_nodes(self.size(100), gpus=100)

        def add(number: int) -> str:
            name = f"other-{number // 10}"
            pod = objects.worker(name, str(uuid.uuid5(uuid.NAMESPACE_DNS, name)), number % 10,
                                 nodes[number % len(nodes)])
            return str(self.cluster.create(pod)["metadata"]["name"])

        return in_parallel(add, range(self.size(10_000)))

    @contextlib.contextmanager
    def started(self, *command: object, **env: str) -> Iterator[lab.Process]:
        process = lab.Process(command, lab.scratch_folder("bench") / "log", env)
        try:
            yield process
        finally:
            process.kill()

    def bare(self, *arguments: object) -> contextlib.AbstractContextManager[lab.Process]:
        return self.started(self.bare_program, self.cluster.url, lab.authority().cert, *arguments,
                            TOKEN=self.cluster.token)

    @contextlib.contextmanager
    def hpa_controller(self, *flags: str) -> Iterator[lab.Process]:
        with self.started(lab.find_program("kube-controller-manager"),
                          f"--kubeconfig={self.cluster.kubeconfig}", "--leader-elect=false",
                          "--controllers=horizontalpodautoscaling", "--secure-port=0",
                          "--kube-api-qps=1000", "--kube-api-burst=2000", *flags) as process:
            wait_printed(process, "Caches are synced")
            yield process

    @contextlib.contextmanager
    def changes(self, kind: str) -> Iterator[Iterator[Object]]:
        """Each object of the kind as it changes from now on. The watch is open on entry."""
        path = self.cluster.path(kind)
        version = self.cluster.request("GET", f"{path}?limit=1")["metadata"]["resourceVersion"]
        with contextlib.closing(self.cluster.connect(timeout=60)) as connection:
            connection.request("GET", f"{path}?watch=1&resourceVersion={version}",
                               headers={"Authorization": f"Bearer {self.cluster.token}"})
            yield (json.loads(line)["object"] for line in connection.getresponse())
