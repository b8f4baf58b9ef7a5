"""Progress from logs, through the real API server's log route to a stand-in kubelet."""

import contextlib
import itertools

import pytest

import lab
from operators.log_server import LogServer

SECRET = "hf_do_not_keep_this"


def config(cluster, **policy):
    return {"mode": "enforce", "kubernetes": cluster.config(),
            "progress": {"logs": True, "window": "30s"},
            "policies": [{"name": "research", "selector": "team=research", "min": 1, "max": 4,
                          "warmup": "0s", "scale_interval": "0s", **policy}]}


def bar(step, total, title=""):
    return (f"\r{title}{100 * step / total:3.0f}%|████▌     | {step}/{total} "
            f"[00:{step:02}<01:00,  1.00it/s, token={SECRET}]").encode()


def done(agent, job):
    return agent.json("explain", job)["facts"]["job.done"]["value"]


@pytest.fixture
def logs(cluster):
    cluster.add_nodes(2, gpus=8)
    with contextlib.closing(LogServer(cluster)) as server:
        yield server


def test_progress_is_read_from_whichever_worker_prints_it(cluster, logs, agent):
    bert = lab.stateful_set("bert", 2)
    bert["spec"]["template"]["spec"]["containers"].insert(0, {"name": "proxy", "image": "proxy"})
    vit = lab.stateful_set("vit", 1)
    vit["spec"]["template"]["spec"]["containers"][0]["command"] = [
        "python", "train.py", "fit", "--trainer.max_epochs=4"]
    for job in (bert, vit, lab.stateful_set("gpt", 3), lab.stateful_set("mute", 1)):
        cluster.create(job)
    for name, size in (("bert", 2), ("vit", 1), ("gpt", 3), ("mute", 1)):
        cluster.wait_running(name, size)
    logs.write("bert-0", f"token {SECRET}\n".encode() + bar(9, 50) + bar(10, 50) + b"\n"
               + bar(3, 4) + b"\x1b[A")
    logs.write("vit-0", bar(5, 10, "Epoch 1: "))
    logs.write("gpt-2", b" iteration      300/    1000 | consumed samples:       153600 |\n")
    agent.start(config(cluster, rules=[
        {"name": "late", "when": "job.done > 0.7", "for": "0s", "scale": "min"}]))

    lab.wait_for(lambda: [done(agent, job) for job in ("bert", "vit", "gpt", "mute")]
                 == [0.2, 0.375, 0.3, None], "each job's progress")
    explained, found = agent.cli("explain", "gpt").stdout, agent.cli("doctor", status=None).stdout
    assert "reads Megatron's iteration lines from pod gpt-2, in samples: 30.0% done" in explained
    for words in ("progress found in 3 of 4 jobs", "reads a tqdm bar from pod bert-0",
                  "no progress line has been found"):
        assert words in " ".join(found.split())

    logs.write("bert-0", bar(40, 50))
    cluster.wait_size("StatefulSet", "bert", 1)
    agent.stop()
    kept = b"".join(path.read_bytes() for path in agent.folder.rglob("*") if path.is_file())
    assert b"job.done" in kept and SECRET.encode() not in kept + found.encode()

    assert "pods/log" in agent.cli("rbac").stdout
    agent.configure({key: value for key, value in config(cluster).items() if key != "progress"})
    assert "pods/log" not in agent.cli("rbac").stdout


def test_logs_without_end_or_answer_delay_no_notice(cluster, logs, agent):
    """One kubelet ignores every limit. Others hang, more of them than reads are sent at once."""
    names = ["endless", *(f"hung-{i}" for i in range(9))]
    for name in names:
        cluster.create(lab.stateful_set(name, 1, gpus=0, tolerations=[{"operator": "Exists"}],
                                        nodeName="node-0"))
    cluster.create(lab.indexed_job("bert", 2, nodeName="node-1"))
    for name in names:
        cluster.wait_running(name, 1)
    cluster.wait_running("bert", 2)
    hung = set()

    def answer(pod, _):
        if pod.startswith("hung"):
            hung.add(pod)
            return lab.HANG
        return lab.Reply(itertools.repeat(b"x" * 65536)) if pod == "endless-0" else None

    logs.special = lambda pod, request: None if pod.startswith("hung") else answer(pod, request)
    agent.start(config(cluster))
    lab.wait_for(lambda: "over the limit" in agent.cli("explain", "endless").stdout,
                 "the endless log to be refused")
    logs.special = answer
    lab.wait_for(lambda: len(hung) == 8, "every place for a read to be taken")
    cluster.taint("node-1")
    cluster.wait_size("Job", "bert", 1)
    assert len(hung) == 8
