"""Real torchrun jobs whose speed stops rising at three workers, under scale = "efficient".

    autotools/setup training && autotools/system-test -s tests/training/test_efficient.py
"""

import contextlib
import re
import time

import lab
import yaml
from operators.log_server import LogServer
from runtime import HERE, Runtime

FLAT_FROM, LARGEST = 3, 8
FIRST_SIZES = {"from-1": 1, "from-6": 6}
WARMUP = 30  # seconds


def manifest(name, size):
    job = yaml.safe_load((HERE / "job.yaml").read_text())
    job["metadata"].update(name=name, annotations={"gputide/work": "100000"})
    job["spec"].update(completions=size, parallelism=size)
    command = job["spec"]["template"]["spec"]["containers"][0]["command"]
    changes = {"--nnodes=2:3": f"--nnodes=1:{LARGEST}", "--job=job/train": f"--job=job/{name}",
               "--rdzv-conf=last_call_timeout=10": "--rdzv-conf=last_call_timeout=3"}
    command[:] = [changes.get(word, word) for word in command]
    command += ["--step-seconds=1.2", f"--flat-from={FLAT_FROM}", "--save-seconds=1",
                "--steps=100000", "--save-every=100000"]
    return job


def relay(runtime, logs, read):
    """Hands what the pods have printed to the kubelet's log route."""
    for name in FIRST_SIZES:
        for path in runtime.folder(name).glob("*.log"):
            with path.open("rb") as file:
                file.seek(read.get(path, 0))
                logs.write(path.stem, file.read(), held_as="stdout")
                read[path] = file.tell()


def workers_in_last_step(runtime, name):
    text = "\n".join(path.read_text(errors="replace")
                     for path in runtime.folder(name).glob("*.log"))
    return int(max(re.findall(r"train: ([\d.]+) step \d+ (\d+) ", text))[1])


def test_a_job_settles_where_its_speed_stops_rising(cluster, agent):
    cluster.add_nodes(LARGEST + 2)
    with contextlib.closing(Runtime(cluster)) as runtime, LogServer(cluster) as logs:
        for name, size in FIRST_SIZES.items():
            cluster.create(manifest(name, size))
        agent.start({
            "version": 2, "mode": "enforce", "kubernetes": cluster.config(),
            "progress": {"pattern": "train: * step {step} *", "window": "60s"},
            "policies": [{"name": "research", "selector": "team=research", "max": LARGEST,
                          "warmup": f"{WARMUP}s", "scale_interval": "30s",
                          "rules": [{"name": "worth-it", "scale": "efficient"}]}]})
        sizes = {name: [size] for name, size in FIRST_SIZES.items()}
        read, next_look = {}, 0

        def settled():
            nonlocal next_look
            relay(runtime, logs, read)
            if time.time() < next_look:
                return False
            next_look = time.time() + 5
            for name, had in sizes.items():
                if (size := cluster.size("Job", name)) != had[-1]:
                    had.append(size)
            return all(re.search(r"(?s)at-target.*its efficient size is",
                                 agent.cli("explain", name).stdout) for name in sizes)

        try:
            lab.wait_for(settled, "both jobs to settle", 900)
            end = time.time() + 2 * WARMUP
            lab.wait_for(lambda: settled() and time.time() > end, "them to stay", 300)
        finally:
            for name, had in sizes.items():
                print(f"\n{name}: {had}\n{agent.cli('explain', name).stdout}")
        for name, had in sizes.items():
            assert had[-1] == workers_in_last_step(runtime, name) == FLAT_FROM
            assert len(had) - 1 <= 3
