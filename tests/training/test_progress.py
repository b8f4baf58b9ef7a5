"""Real Hugging Face and Lightning runs give the right job.done, through the API server.

    autotools/setup training && autotools/system-test -s tests/training/test_progress.py

Each run's output is served twice: as it is printed, and held back as containerd holds it.
"""

import contextlib
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lab
from operators.log_server import LogServer

FRAMEWORKS = ("huggingface", "huggingface-lines", "lightning")
PAUSES, STEPS = (70, 280), 400


def relay(logs, name, stream, pipe):
    while text := os.read(pipe.fileno(), 65536):
        logs.write(f"{name}-0", text)
        logs.write(f"{name}-held-0", text, held_as=stream)


def follow(name, logs, agent):
    def fact(job, which):
        return agent.json("explain", job)["facts"][which]["value"]

    def wait_done(job, least, most):
        lab.wait_for(lambda: least - 1e-9 <= (fact(job, "job.done") or 0) <= most + 1e-9,
                     f"job.done of {job} to be from {least} to {most}")
        print(job, most, {which: fact(job, which) for which in ("job.done", "job.rate", "job.eta")})

    reports, writer = os.pipe()
    command = [Path(lab.find_program("torchrun")).with_name("python"), "-u",
               Path(__file__).with_name("print_progress.py"), name, *map(str, PAUSES)]
    env = {"REPORTS": str(writer), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "USER": "trainer",
           **dict.fromkeys(("HOME", "TMPDIR"), str(lab.scratch_folder(name)))}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, pass_fds=[writer]) as run, \
            open(reports, "rb", buffering=0) as paused:
        os.close(writer)
        for stream, pipe in (("stdout", run.stdout), ("stderr", run.stderr)):
            threading.Thread(target=relay, args=(logs, name, stream, pipe), daemon=True).start()
        try:
            for step in PAUSES:
                assert paused.readline() == b"%d\n" % step, logs.entries[f"{name}-0", "worker"]
                wait_done(name, step / STEPS, step / STEPS)
                # What is held back is at most the epoch since the last evaluation's line ends.
                wait_done(f"{name}-held", step // 100 * 100 / STEPS, step / STEPS)
                run.stdin.write(b"\n")
                run.stdin.flush()
            assert run.wait() == 0
        finally:
            run.kill()
        for job in (name, f"{name}-held"):
            wait_done(job, 1, 1)


def test_real_trainers_give_the_fraction_done():
    with contextlib.ExitStack() as stack:
        def keep(thing):
            return stack.enter_context(contextlib.closing(thing))

        cluster = lab.Cluster(keep(lab.ControlPlane(("job",))))
        cluster.add_nodes(1, gpus=8)
        logs, agent = keep(LogServer(cluster)), keep(lab.Agent())
        jobs = [name + suffix for name in FRAMEWORKS for suffix in ("", "-held")]
        for name in jobs:
            job = lab.indexed_job(name, 1)
            job["spec"]["template"]["spec"]["containers"][0]["command"] = [
                "python", "print_progress.py", "--max_epochs=4"]
            cluster.create(job)
        for name in jobs:
            pod = cluster.wait_running(name, 1)[0]["metadata"]["name"]
            logs.entries[pod, "worker"] = logs.entries[f"{name}-0", "worker"]
        agent.start({"version": 2, "kubernetes": cluster.config(),
                     "progress": {"logs": True, "window": "20s"},
                     "policies": [{"name": "all", "selector": "team=research", "warmup": "0s"}]})
        with ThreadPoolExecutor(len(FRAMEWORKS)) as pool:
            list(pool.map(lambda name: follow(name, logs, agent), FRAMEWORKS))
