"""What reading progress from logs costs. The kubelet behind the API server is a stand-in."""

import contextlib
import statistics
import time

import lab
from lab.stub import Request
from operators.log_server import LogServer, as_served

from .bench import Bench, Row, Run, cpu_seconds, in_parallel, megabytes, pair
from .latency import Fleet

PROGRESS = {"logs": True}
STEPS_A_SECOND, STEPS = 5, 100_000


def bar(step: int) -> bytes:
    minutes, seconds = divmod(step // STEPS_A_SECOND, 60)
    return (f"\r{100 * step / STEPS:3.0f}%|█         | {step}/{STEPS} "
            f"[{minutes:02}:{seconds:02}<5:30:00,  5.00it/s]").encode()


def follow(bench: Bench) -> list[Row]:
    cluster, seconds, began = bench.cluster, bench.size(80), time.time() - 600
    nodes = cluster.add_nodes(2, gpus=1000)
    jobs = [f"printing-{i}" for i in range(bench.size(1000))]
    in_parallel(lambda job: bench.add_job(job, nodes), jobs)

    def answer(pod: str, request: Request) -> lab.Reply:
        step = int((time.time() - began) * STEPS_A_SECOND)
        steps = range(step - 500, step) if pod.endswith("-0") else ()
        return lab.Reply(as_served(((began + i / STEPS_A_SECOND, bar(i)) for i in steps),
                                   request.query))

    def measure(run: Run) -> tuple[float, float]:
        before = cpu_seconds(run.process)
        time.sleep(seconds)
        return 100 * (cpu_seconds(run.process) - before) / seconds, megabytes(run.process, "VmHWM")

    with contextlib.closing(LogServer(cluster)) as logs:
        logs.special = answer
        with Run(cluster.kubeconfig) as run:
            _, plain = measure(run)
        with Run(cluster.kubeconfig, progress=PROGRESS) as run:
            lab.wait_for(lambda: logs.reads > len(jobs), "a first round", timeout=300)
            reads = logs.reads
            share, used = measure(run)
            reads = logs.reads - reads
            said = run.agent.cli("status").stdout
            assert f"progress found in {len(jobs)} of" in said, said[-2000:]
    bench.remove_jobs(jobs, 2)
    return [Row(f"Reading the logs of {len(jobs):,} jobs, at {reads / seconds:.0f} reads a second",
                f"{share:.1f}% of a core", target="under 5%", met=share < 5),
            Row("The same, added to the peak memory", f"{used - plain:.1f} MB",
                f"without logs: {plain:.1f} MB", target="under 20 MB", met=used - plain < 20)]


def flood(bench: Bench) -> list[Row]:
    """A job that prints 50 MB a second fills every read to its limit, and here all of them do."""
    fleet = Fleet(bench, "flooding", together=False, count=40)
    full = b"".join(map(bar, range(1, 6000)))
    spans = []
    with contextlib.closing(LogServer(bench.cluster)) as logs:
        logs.special = lambda _, request: lab.Reply(full[:int(request.query["limitBytes"])])
        for settings in ({"progress": PROGRESS}, {}):
            spans.append(statistics.median(fleet.compare(2, **settings)[0]))
        assert logs.reads
    fleet.remove()
    return [pair("Notice to resize while every log floods, p50", spans[0], "without logs", spans[1],
                 "ms", 1.5)]
