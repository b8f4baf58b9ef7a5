"""One job meets one reclaim, on nodes of its own. The method is in docs/performance.md."""

import re
import time
from collections import namedtuple
from pathlib import Path

import lab
import yaml
from runtime import HERE, index

SIZE = 3
STEP_SECONDS, SAVE_SECONDS, SAVE_EVERY = 6, 4, 30  # a step is shared among the workers
WARNING = 120
RECOVERY = 90  # how long a job is given, once the node is gone and its replacement has come
STEADY = 3     # steps
LOOP = 5       # starts in a row without a step

SCRIPTS = {"ours": "train.py", "huggingface": "train_huggingface.py",
           "lightning": "train_lightning.py"}
WORKERS = {"first": 0, "middle": 1, "last": 2}
ARRIVALS = {"after": 150, "within": 60, "ready": 0}  # seconds from the notice
RIVALS = ("nothing", "drain", "scale-in")
# Where each run's notice falls between two checkpoints, in steps. A part of a step counts too.
PHASES = (25.5, 15.2, 5.8)

POLICIES = [
    {"name": "migrate", "selector": "way=migrate", "on_preemption": "migrate", "save_time": "15s"},
    # The rule takes the replacement as soon as it comes.
    {"name": "scale-in", "selector": "way=scale-in", "on_preemption": "scale-in",
     "resize_by": "in-place", "scale_interval": "10s", "warmup": "0s",
     "rules": [{"name": "back", "when": f"job.size < {SIZE}", "for": "0s", "scale": "max"}]},
]


class Case(namedtuple("Case", "script worker arrival way run")):
    @property
    def name(self):
        return "-".join(map(str, self))


def cpu_ticks():
    """Idle, and in all."""
    ticks = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    return ticks[3] + ticks[4], sum(ticks)


class Trial:
    def __init__(self, case, cluster, runtime):
        self._case, self._cluster, self._runtime = case, cluster, runtime
        self._name, self._nodes = case.name, []

    def run(self):
        """Returns the raw result, with times in seconds from the notice."""
        before = cpu_ticks()
        try:
            for _ in range(SIZE + (self._case.arrival == "ready")):
                self._add_node()
            self._cluster.create(self._manifest())
            notice, node = self._give_notice()
            outcome = self._follow(notice, node)
            # All jobs share one address here, which pods do not.
            assert "EADDRINUSE" not in self._text(), "another job took its port"
            idle, total = (now - then for now, then in zip(cpu_ticks(), before))
            log, pods = ([[round(when - notice, 3), *rest] for when, *rest in events]
                         for events in (self._log(), self._runtime.events[self._name]))
            return {**self._case._asdict(), "outcome": outcome, "idle": round(idle / total, 3),
                    "end": round(time.time() - notice, 3), "log": log, "pods": pods}
        finally:
            self._cluster.delete("Job", self._name)
            for node in self._nodes:
                self._runtime.lose_node(node)

    def _manifest(self):
        job = yaml.safe_load((HERE / "job.yaml").read_text())
        job["metadata"] = {"name": self._name, "labels": {"way": self._case.way}}
        pod = job["spec"]["template"]["spec"]
        pod["nodeSelector"] = {"trial": self._name}
        command = pod["containers"][0]["command"]
        command[command.index("/app/train.py")] = f"/app/{SCRIPTS[self._case.script]}"
        command[command.index("--job=job/train")] = f"--job=job/{self._name}"
        command += [f"--step-seconds={STEP_SECONDS}", f"--save-seconds={SAVE_SECONDS}",
                    f"--save-every={SAVE_EVERY}"]
        return job

    def _add_node(self):
        """Each trial has its own pool, or the others' reclaims would make it look stormy."""
        self._nodes.append(f"{self._name}-node-{len(self._nodes)}")
        self._cluster.create(lab.node(self._nodes[-1], instance_type=f"g5.{self._name}",
                                      labels={"trial": self._name}))

    def _text(self):
        return "\n".join(path.read_text(errors="replace")
                         for path in self._runtime.folder(self._name).glob("*.log"))

    def _log(self):
        lines = re.findall(r"train: ([\d.]+) (\w+)(.*)\n", self._text())
        return sorted([float(when), what, *map(float, numbers.split())]
                      for when, what, numbers in lines)

    def _give_notice(self):
        whole, part = divmod(PHASES[self._case.run % len(PHASES)], 1)
        step = SIZE, whole - 1  # the one before, so that polling cannot be late

        def reached():
            time.sleep(0.5)
            return next((when for when, what, *numbers in self._log()
                         if what == "step" and (numbers[1], numbers[0]) == step), None)

        when = lab.wait_for(reached, f"{self._name} to train at its full size", 180)
        time.sleep(max(0, when + (1 + part) * STEP_SECONDS / SIZE - time.time()))
        pod = next(pod for pod in self._runtime.pods(self._name)
                   if index(pod) == WORKERS[self._case.worker])
        notice, node = time.time(), pod["spec"]["nodeName"]
        self._cluster.taint(node)
        if self._case.way == "drain":
            self._drain(node, pod["metadata"]["name"])
        elif self._case.way == "by-hand":
            self._restart_by_hand()
        return notice, node

    def _drain(self, node, pod):
        self._cluster.patch("Node", node, {"spec": {"unschedulable": True}})
        self._cluster.request("POST", self._cluster.path("Pod", pod, subresource="eviction"),
                              {"apiVersion": "policy/v1", "kind": "Eviction",
                               "metadata": {"name": pod}})

    def _restart_by_hand(self):
        self._cluster.patch("Job", self._name, {"spec": {"suspend": True}})
        while self._runtime.pods(self._name):
            time.sleep(0.05)
        self._cluster.patch("Job", self._name, {"spec": {"suspend": False}})

    def _follow(self, notice, node):
        """A job that recovers early loses the empty node then, and must train on unharmed."""
        arrival = ARRIVALS[self._case.arrival]
        lost = None
        while (now := time.time()) < notice + max(arrival, WARNING) + RECOVERY:
            if len(self._nodes) == SIZE and now >= notice + arrival:
                self._add_node()
            log = self._log()
            vacated = all(pod["spec"].get("nodeName") != node
                          for pod in self._runtime.pods(self._name))
            if not lost and (now >= notice + WARNING or vacated and is_steady(log, notice)):
                self._runtime.lose_node(node)
                lost = now
            if lost and is_steady(log, lost) and is_restarted(log, notice):
                return "recovered"
            if [what for _, what, *_ in log if what != "saved"][-LOOP:] == ["began"] * LOOP:
                return "loops"
            time.sleep(1 - (time.time() - notice) % 1)
        for condition in self._cluster.get("Job", self._name)["status"].get("conditions", []):
            if condition["type"] in ("Failed", "Complete"):
                return "failed" if condition["type"] == "Failed" else "ended early"
        last_step = max(when for when, what, *_ in self._log() if what == "step")
        return "behind" if now - last_step < 30 else "stopped"


def is_restarted(log, since):
    return any(what == "began" and when > since for when, what, *_ in log)


def is_steady(log, since):
    """Whether the latest start has lately made a few steps at the full size."""
    last = [line for line in log if line[1] != "saved"][-STEADY:]
    return all(what == "step" and when > since and numbers[1] == SIZE
               for when, what, *numbers in last) and \
        last[-1][2] == max(line[2] for line in log if line[1] == "step")
