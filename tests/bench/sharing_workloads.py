"""The Pollux workloads behind tests/bench/sharing, as scenarios for `gputide replay`."""
import csv
from dataclasses import dataclass
from pathlib import Path

import savings_traces

NODES, GPUS = 16, 4


@dataclass
class Job:
    name: str
    arrival: int
    size: int
    work: int
    speedup: dict[int, float]


def workloads() -> dict[str, list[Job]]:
    found = {}
    for path in sorted((savings_traces.folder() / "pollux").glob("workload-*.csv")):
        with open(path) as file:
            found[path.stem] = [
                Job(row["name"], int(row["arrival_s"]), int(row["size"]), int(row["work_s"]),
                    {int(size): float(rate) for size, rate in
                     (pair.split(":") for pair in row["speedup"].split())})
                for row in csv.DictReader(file)]
    return found


def job_entry(job: Job, elastic: bool) -> str:
    """A job may have any size up to the largest that was measured. Each change costs it 30 s."""
    speedup = ", ".join(f"{size}:{rate}" for size, rate in job.speedup.items())
    limits = f"max = {max(job.speedup)}" if elastic else "elastic = false"
    return (f'{{ name = "{job.name}"; policy = "p"; arrival = "{job.arrival}s"; size = {job.size}; '
            f'gpus = 1; {limits}; work = "{job.work}s"; restart_cost = "30s"; stop_time = "0s"; '
            f'speedup = "{speedup}"; }}')


def write_scenario(folder: Path, jobs: list[Job], policy: str | None, cluster: str = "") -> Path:
    """With no policy, each job waits for the size that it was submitted with, and keeps it."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "prices.csv").write_text(
        f"instance_type,price,on_demand,gpus\ng4dn.12xlarge,3.912,3.912,{GPUS}\n")
    entries = ",\n  ".join(job_entry(job, policy is not None) for job in jobs)
    path = folder / "scenario.conf"
    path.write_text(
        'version = 2; prices = "prices.csv"; tick = "1m";\n'
        f'cluster = {{ nodes = ({{ instance_type = "g4dn.12xlarge"; count = {NODES}; }}); '
        f"{cluster} }};\n"
        f'policies = ({{ name = "p"; selector = "any"; {policy or ""} }});\n'
        f"jobs = (\n  {entries}\n);\n")
    return path
