"""Runs each pod's command as a process, which the lab's kubelet does not."""

import contextlib
import os
import signal
import threading
import time
from collections import defaultdict
from pathlib import Path

import lab
import yaml

HERE = Path(__file__).parent
AGENT_START = 3   # seconds, for a container to start and torchrun to import PyTorch
WORKER_START = 5  # for a worker to import its framework

_FORK_SERVERS = {
    "agent": (AGENT_START, "torch.distributed.run", "encodings.idna",
              "torch.distributed.elastic.rendezvous.c10d_rendezvous_backend"),
    "worker": (WORKER_START, "torch._dynamo", "torch.distributed.fsdp", "transformers.trainer",
               "transformers.trainer_jit_checkpoint", "lightning")}
_OFFLINE = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


class Runtime:
    """Stands in for the image, the shared volume and DNS of jobs made from job.yaml."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._root = lab.scratch_folder("pods")
        self._torchrun = Path(lab.find_program("torchrun"))
        kubeconfig = yaml.safe_load(cluster.kubeconfig.read_text())
        kubeconfig["contexts"][0]["context"]["namespace"] = cluster.namespace
        (self._root / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        self._env = {
            "PATH": f"{Path(lab.find_program('kubectl')).parent}:{os.defpath}",
            "HOME": str(self._root), "TMPDIR": str(self._root), "USER": "trainer",
            "KUBECONFIG": str(self._root / "kubeconfig"), "PYTHONDONTWRITEBYTECODE": "1",
            "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", **_OFFLINE,
            "PYTHON_EXEC": str(HERE / "fork_client.py"), "FORK_SERVERS": str(self._root)}
        self._servers = {
            role: lab.Process([self._torchrun.with_name("python"), HERE / "fork_server.py",
                               self._root / role, *arguments],
                              self._root / f"{role}.log", self._env)
            for role, arguments in _FORK_SERVERS.items()}
        for role, server in self._servers.items():
            server.wait_until((self._root / role).exists)

        self.events = defaultdict(list)  # by job: (time, what, the pod's index)
        self._ports = defaultdict(lab.free_port)
        self._processes, self._signalled, self._ended = {}, {}, set()
        self._closed = threading.Event()
        cluster.kubelet.linger(lambda pod: "job-name" in pod["metadata"].get("labels", {}))
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def folder(self, job):
        """It holds each pod's log, and the shared volume."""
        (self._root / job / "shared").mkdir(parents=True, exist_ok=True)
        return self._root / job

    def pods(self, job=None):
        return [pod for pod in self._cluster.kubelet.pods()
                if (name := pod["metadata"].get("labels", {}).get("job-name"))
                and job in (None, name)]

    def lose_node(self, node):
        """The machine stops without a word to its pods."""
        for pod in self.pods():
            if pod["spec"].get("nodeName") == node and pod["metadata"]["name"] in self._processes:
                self._processes[pod["metadata"]["name"]].kill()
        self._cluster.remove_node(node)

    def close(self):
        self._closed.set()
        self._thread.join()
        for process in (*self._processes.values(), *self._servers.values()):
            process.kill()

    def _run(self):
        while not self._closed.wait(0.1):
            for pod in self.pods():
                with contextlib.suppress(lab.ApiError):  # it has just gone
                    self._sync(pod)

    def _sync(self, pod):
        name, deleted = pod["metadata"]["name"], "deletionTimestamp" in pod["metadata"]
        process = self._processes.get(name)
        if not pod["spec"].get("nodeName"):
            return
        if not process and not deleted:
            if pod["status"]["phase"] == "Running":
                self._start(pod)
        elif process and process.running:
            if deleted and name not in self._signalled:
                self._signalled[name] = time.time()
                process.signal(signal.SIGTERM)
                self._note(pod, "signalled")
            elif deleted and (time.time() - self._signalled[name] >
                              pod["metadata"]["deletionGracePeriodSeconds"]):
                process.kill()
        elif name not in self._ended:
            status = process.wait() if process else -signal.SIGKILL
            self._cluster.finish_pod(name, status if status >= 0 else 128 - status)
            self._ended.add(name)
            self._note(pod, "ended")
        elif deleted and pod["metadata"]["deletionGracePeriodSeconds"]:
            self._cluster.delete("Pod", name, gracePeriodSeconds=0)

    def _note(self, pod, what):
        self.events[pod["metadata"]["labels"]["job-name"]].append((time.time(), what, index(pod)))

    def _rendezvous_port(self, job):
        """The host's name leaves a pod that is being stopped, and comes to its successor."""
        stopped = {*self._signalled, *self._ended}
        return self._ports[job, sum(name.startswith(f"{job}-0-") for name in stopped)]

    def _start(self, pod):
        name, job = pod["metadata"]["name"], pod["metadata"]["labels"]["job-name"]
        container, folder = pod["spec"]["containers"][0], self.folder(job)
        # All pods share one address, so torchrun must be told which has the rendezvous host's name.
        stand_ins = {"torchrun": str(self._torchrun), "/app": str(HERE),
                     "/shared": str(folder / "shared"),
                     "train-0.train:29400": f"127.0.0.1:{self._rendezvous_port(job)}",
                     "--rdzv-conf=": f"--rdzv-conf=is_host={int(index(pod) == 0)},"}
        command = container["command"]
        for original, stand_in in stand_ins.items():
            command = [word.replace(original, stand_in) for word in command]
        env = {item["name"]: item["value"] for item in container["env"] if "value" in item}
        env["PET_LOCAL_ADDR"] = f"127.0.0.{index(pod) + 1}"  # ranks follow the addresses
        self._processes[name] = lab.Process([HERE / "fork_client.py", *command],
                                            folder / f"{name}.log", {**self._env, **env})
        self._note(pod, "started")


def index(pod):
    return int(pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"])
