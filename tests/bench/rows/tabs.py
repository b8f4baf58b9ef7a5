"""What open tabs of the live page cost the loop and a notice, among 2,000 jobs."""

import contextlib
import http.client
import multiprocessing
import ssl
import statistics
import threading
import time
from pathlib import Path
from typing import Any, Iterator

import lab

from .bench import Bench, Row, Run, in_parallel, pair
from .latency import Fleet, p99

TABS = 100
PERIOD = 2  # the page's shortest; with this many jobs it waits twice as long
TOKEN = "0123456789abcdef"


def keep_asking(port: int, jobs: list[str], ca: Path, tally: Any) -> None:
    """Half of the tabs show the fleet, and the others one job each. Counts answers and failures."""
    context = ssl.create_default_context(cafile=ca)

    def ask(path: str) -> bool:
        link = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=8)
        with contextlib.closing(link), contextlib.suppress(OSError, http.client.HTTPException):
            link.request("GET", f"/api/v1/{path}",
                         headers={"Authorization": f"Bearer {TOKEN}", "Accept-Encoding": "gzip"})
            reply = link.getresponse()
            return bool(reply.read()) and reply.status == 200
        return False

    def tab(number: int) -> None:
        job = jobs[number]
        time.sleep(PERIOD * number / TABS)
        while True:
            for path in ["status", "log"] if number % 2 else ["service", f"jobs/{job}",
                                                              f"log?job={job}"]:
                failed = not ask(path)
                with tally.get_lock():
                    tally[failed] += 1
            time.sleep(PERIOD)

    for number in range(TABS):
        threading.Thread(target=tab, args=(number,)).start()


def loop_seconds(process: lab.Process) -> float:
    """The CPU time of the main thread alone."""
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9


def open_tabs(bench: Bench) -> list[Row]:
    cluster, port, keys = bench.cluster, lab.free_port(), lab.authority().loopback
    fleet = Fleet(bench, "watched", together=False, count=40)
    others = [f"other-job-{i}" for i in range(bench.size(2000) - len(fleet.jobs))]
    nodes = cluster.add_nodes(20, gpus=100)
    in_parallel(lambda i: bench.add_job(others[i], [nodes[i % 20]]), range(len(others)))
    names = [f"Job/{cluster.namespace}/{name}" for name in others]
    tally = multiprocessing.Array("i", 2)

    @contextlib.contextmanager
    def tabs() -> Iterator[None]:
        readers = multiprocessing.get_context("fork").Process(
            target=keep_asking, args=(port, names, lab.authority().cert, tally), daemon=True)
        readers.start()
        try:
            time.sleep(PERIOD)
            yield
        finally:
            with tally.get_lock():
                readers.kill()
                readers.join()

    spans: dict[bool, list[float]] = {False: [], True: []}
    shares = []
    for is_watched in [False, True] * (1 if bench.quick else 3):
        with Run(cluster.kubeconfig, listen=f"127.0.0.1:{port}", web={
                "token": TOKEN, "cert_file": str(keys.cert), "key_file": str(keys.key)}) as run, (
                tabs() if is_watched else contextlib.nullcontext()):
            # The notices are spread out, so that they meet each stage of a snapshot.
            spans[is_watched] += fleet.reclaim_all(pause=0.2)
            if is_watched:
                before = loop_seconds(run.process)
                time.sleep(10)
                shares.append((loop_seconds(run.process) - before) / 10)
        fleet.restore()
    fleet.remove()
    bench.remove_jobs(others, 1)

    name = f"Notice to resize, {len(others) + len(fleet.jobs):,} jobs and {TABS} tabs"
    return [pair(f"{name}, p50", statistics.median(spans[True]), "no tab",
                 statistics.median(spans[False]), "ms", 1.25),
            pair(f"{name}, p99", p99(spans[True]), "no tab", p99(spans[False]), "ms"),
            Row("The loop's time that those tabs take", f"{statistics.mean(shares):.1%}"),
            Row("Their requests that failed", f"{tally[1]} of {sum(tally[:]):,}")]
