"""A stand-in for NVIDIA's dcgm-exporter."""

import itertools
import json
import uuid
from collections import defaultdict
from dataclasses import dataclass
from typing import Callable, Iterator

from .kube import Object
from .stub import Reply, Request, StubServer

_MEMORY_MIB = 24000


@dataclass(frozen=True)
class _Usage:
    util: float
    memory: float


class Exporter(StubServer):
    """Serves `metrics_url`. Utilisation and memory are percentages.

    labelling  "pod", or "exported_pod" to have Prometheus rename the labels as it does by default
    raw        text, or a Reply such as HANG, to serve instead of the series
    extra      text to serve after the series, such as a progress metric, or a function for it
    frozen     stops the power reading from wavering, as on a stuck exporter
    """

    def __init__(self) -> None:
        self._scrapes = itertools.count()
        self.reset()
        super().__init__(self._serve, record=False)
        self.metrics_url = f"{self.url}/metrics"

    def reset(self, namespace: str = "default", pods: Callable[[], list[Object]] = list) -> None:
        """Forgets all series. `pods` is where set_job finds the workers."""
        self.labelling = "pod"
        self.raw: str | Reply | None = None
        self.extra: str | Callable[[], str] = ""
        self.frozen = False
        self._namespace = namespace
        self._pods = pods
        self._by_job: dict[str, _Usage | None] = {}
        self._by_pod: dict[tuple[str, str], tuple[_Usage | None, int]] = {}

    def set_job(self, name: str, util: float | None, memory: float = 50) -> None:
        """Covers each GPU of the running pods named NAME-*, as they come and go."""
        self._by_job[name] = None if util is None else _Usage(util, memory)

    def set_pod(self, name: str, util: float | None, memory: float = 50, gpus: int = 1,
                namespace: str = "") -> None:
        """Overrides set_job, and needs no real pod. With None the pod reports nothing."""
        usage = None if util is None else _Usage(util, memory)
        self._by_pod[namespace or self._namespace, name] = (usage, gpus)

    def text(self) -> str:
        families: dict[str, list[str]] = defaultdict(list)
        waver = 0 if self.frozen else next(self._scrapes) % 97 / 100
        for labels, usage in self._gpus():
            used = _MEMORY_MIB * usage.memory / 100
            written = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
            for name, value in (("DEV_GPU_UTIL", usage.util), ("DEV_FB_USED", used),
                                ("DEV_FB_FREE", _MEMORY_MIB - used),
                                ("DEV_POWER_USAGE", 30 + 2.5 * usage.util + waver),
                                ("PROF_GR_ENGINE_ACTIVE", usage.util / 100)):
                families[name].append(f"DCGM_FI_{name}{{{written}}} {value}\n")
        extra = self.extra() if callable(self.extra) else self.extra
        return "".join(f"# TYPE DCGM_FI_{name} gauge\n" + "".join(lines)
                       for name, lines in families.items()) + extra

    def _gpus(self) -> Iterator[tuple[dict[str, str], _Usage]]:
        readings, nodes = {}, {}
        jobs = sorted(self._by_job, key=len, reverse=True)
        for pod in self._pods():
            key = (pod["metadata"]["namespace"], pod["metadata"]["name"])
            nodes[key] = pod["spec"].get("nodeName", "")
            job = next((job for job in jobs if key[1].startswith(f"{job}-")), None)
            if job and pod["status"]["phase"] == "Running":
                count = sum(int(c["resources"].get("limits", {}).get("nvidia.com/gpu", 0))
                            for c in pod["spec"]["containers"])
                readings[key] = (self._by_job.get(job), count)
        for (namespace, name), (usage, count) in {**readings, **self._by_pod}.items():
            if usage is None:
                continue
            for gpu in range(count):
                card = uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}/{name}/{gpu}")
                yield {"gpu": str(gpu), "UUID": f"GPU-{card}", "device": f"nvidia{gpu}",
                       "modelName": "NVIDIA A10G", "Hostname": nodes.get((namespace, name), "node"),
                       "container": "worker", "namespace": namespace, "pod": name}, usage

    def _serve(self, request: Request) -> Reply:
        # Prometheus scrapes one path per labelling, and only the chosen one has series.
        if request.path not in ("/metrics", f"/{self.labelling}"):
            return Reply()
        raw = self.raw
        if isinstance(raw, Reply):
            return raw
        return Reply(self.text() if raw is None else raw,
                     headers={"Content-Type": "text/plain; version=0.0.4"})
