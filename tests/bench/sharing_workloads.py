"""The workloads behind tests/bench/sharing, as scenarios for `gputide replay`."""
import csv
import random
from dataclasses import dataclass
from pathlib import Path

import savings_traces

NODES, GPUS = 16, 4
HOUR = 3600


@dataclass
class Job:
    name: str
    arrival: int
    size: int
    work: int
    speedup: dict[int, float]
    restart: int = 30

    @property
    def model(self) -> str:
        """Jobs of one model and batch size have the same speed."""
        return f"{self.name.split('-')[0]}-{self.speedup[4]}-{self.speedup[16]}"


@dataclass
class Suite:
    workloads: dict[str, list[Job]]
    tick: str
    timing: str  # policy keys that suit the length of its jobs
    demote_after: str  # the GPU time after which a job counts as long


def pollux() -> Suite:
    found = {}
    for path in sorted((savings_traces.folder() / "pollux").glob("workload-*.csv")):
        with open(path) as file:
            found[path.stem] = [
                Job(row["name"], int(row["arrival_s"]), int(row["size"]), int(row["work_s"]),
                    {int(size): float(rate) for size, rate in
                     (pair.split(":") for pair in row["speedup"].split())})
                for row in csv.DictReader(file)]
    return Suite(found, "1m", 'scale_interval = "1m"; warmup = "1m"; yield_after = "0s";', "16h")


def a100_curves() -> list[tuple[str, dict[int, float]]]:
    """Each model at each batch size that ElasticFlow measured from 1 GPU up to 16 or more."""
    found = []
    folder = savings_traces.folder() / "elasticflow/ElasticFlow/scheduler/throughputs_A100"
    for path in sorted(folder.glob("*.csv")):
        with open(path) as file:
            for row in csv.DictReader(file):
                rates = {int(size): float(rate) for size, rate in row.items()
                         if size.isdigit() and float(rate or 0) > 0}
                if {1, 4, 16} <= rates.keys():
                    speedup = {size: round(rate / rates[1], 3) for size, rate in rates.items()}
                    found.append((path.stem, speedup))
    return found


def long_runs() -> Suite:
    """Made-up months in which jobs of 2 hours to a week ask for nine tenths of the cluster."""
    curves, found = a100_curves(), {}
    for seed in range(1, 5):
        chance, jobs, now = random.Random(seed), [], 0.0
        for number in range(80):
            model, speedup = chance.choice(curves)
            # Owners pick a size at which a GPU still gives half of what a lone one does.
            size = chance.choice([size for size in speedup if speedup[size] >= size / 2])
            lasts = 2 * HOUR * 84 ** chance.random()
            jobs.append(Job(f"{model}-{number}", 0, size, round(lasts * speedup[size]), speedup,
                            chance.randint(120, 600)))
        gap = sum(job.work / job.speedup[job.size] * job.size
                  for job in jobs) / (0.9 * NODES * GPUS * len(jobs))
        for job in jobs:
            job.arrival = round(now)
            now += chance.expovariate(1 / gap)
        found[f"month-{seed}"] = jobs
    return Suite(found, "10m", "", "256h")


def job_entry(job: Job, keys: str) -> str:
    speedup = ", ".join(f"{size}:{rate}" for size, rate in job.speedup.items())
    return (f'{{ name = "{job.name}"; policy = "p"; arrival = "{job.arrival}s"; size = {job.size}; '
            f'gpus = 1; work = "{job.work}s"; restart_cost = "{job.restart}s"; stop_time = "0s"; '
            f'speedup = "{speedup}"; {keys} }}')


def write_scenario(folder: Path, tick: str, entries: list[str], policy: str, cluster: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "prices.csv").write_text(
        f"instance_type,price,on_demand,gpus\ng4dn.12xlarge,3.912,3.912,{GPUS}\n")
    jobs = ",\n  ".join(entries)
    path = folder / "scenario.conf"
    path.write_text(
        f'version = 2; prices = "prices.csv"; tick = "{tick}";\n'
        f'cluster = {{ nodes = ({{ instance_type = "g4dn.12xlarge"; count = {NODES}; }}); '
        f"{cluster} }};\n"
        f'policies = ({{ name = "p"; selector = "any"; {policy} }});\n'
        f"jobs = (\n  {jobs}\n);\n")
    return path
