"""Memory, start-up time, and what gputide costs while nothing happens."""

import contextlib
import statistics
import time

import lab

from .bench import Bench, Row, Run, cpu_seconds, in_parallel, megabytes, pair, wait_quiet


def idle(bench: Bench) -> list[Row]:
    bench.add_job("only", bench.cluster.add_nodes(2))
    with Run(bench.cluster.kubeconfig) as run:
        used = megabytes(run.process)
    bench.remove_jobs(["only"], 2)
    return [Row("Memory with one job", f"{used:.1f} MB", target="under 20 MB", met=used < 20)]


def memory(bench: Bench) -> list[Row]:
    count = len(bench.crowd)
    with Run(bench.cluster.kubeconfig) as run, bench.hpa_controller() as controller:
        wait_quiet(controller)
        time.sleep(bench.size(10))
        return [pair(f"Memory with {count:,} pods", megabytes(run.process),
                     "controller manager with only the HPA", megabytes(controller), "MB", 1 / 6)]


def cold_start(bench: Bench) -> list[Row]:
    count = len(bench.crowd)
    lists = [bench.cluster.path(kind, namespace="*") for kind in ("Pod", "Node", "Job")]
    ours, theirs = [], []
    for _ in range(5):
        with Run(bench.cluster.kubeconfig) as run:
            ours.append(run.start_seconds)
        started = time.perf_counter()
        with bench.bare("download", *lists) as bare:
            while bare.running:
                time.sleep(0.003)
            theirs.append(time.perf_counter() - started)
            assert bare.wait() == 0, bare.log()
    return [pair(f"Cold start with {count:,} pods", statistics.median(ours),
                 "downloading the lists", statistics.median(theirs), "s", 1.5)]


def rest(bench: Bench) -> list[Row]:
    cluster, pods, seconds = bench.cluster, len(bench.crowd), bench.size(60)
    nodes = cluster.add_nodes(2, gpus=200)
    jobs = in_parallel(lambda i: bench.add_job(f"rest-{i}", nodes), range(bench.size(200)))
    with contextlib.closing(lab.FaultProxy(cluster)) as proxy:
        kubeconfig = lab.write_kubeconfig(cluster.plane.folder / "proxied", proxy.url,
                                          {"token": cluster.token})
        with Run(kubeconfig) as run:
            earlier, before = len(proxy.requests), cpu_seconds(run.process)
            time.sleep(seconds)
            share = 100 * (cpu_seconds(run.process) - before) / seconds
            calls = [request for request in proxy.requests[earlier:] if not lab.is_watch(request)]
    return [Row(f"At rest with {len(jobs)} jobs and {pods:,} pods", f"{share:.2f}% of a core",
                target="under 0.5%", met=share < 0.5),
            Row(f"At rest, API calls other than watches in {seconds} s", str(len(calls)),
                target="none", met=not calls)]
