"""The public traces behind tests/bench/savings, as lists of instances on offer per tick."""
import csv
import json
import os
import re
import tarfile
from pathlib import Path

V100_TICK = 195
V100_ZONES = ["us-east-1c", "us-east-2b", "us-west-2a"]
H100_ZONES = ["us-central1-a", "us-west1-a", "europe-west1-c", "europe-west3-c",
              "asia-southeast1-b", "asia-south2-b"]
# On demand. Gavel's data has no prices, so these are assumed.
GPU_PRICES = {"k80": 0.90, "p100": 1.80, "v100": 3.06}


def folder():
    if "GPUTIDE_TEST_DATA" not in os.environ:
        raise SystemExit("set GPUTIDE_TEST_DATA to the folder above traces/; "
                         "see docs/performance.md")
    return Path(os.environ["GPUTIDE_TEST_DATA"]) / "traces"


def archived(path, pattern):
    with tarfile.open(folder() / path) as archive:
        for member in archive:
            if match := re.search(pattern, member.name):
                yield match, json.load(archive.extractfile(member))


def one_zone_windows():
    """{trace: [(first tick, offered)]}, ticks of 600 s. In these files 1 means unavailable."""
    found = {}
    for match, window in archived(
            "frontier-cs/research/problems/cant_be_late/common/real_traces.tar.gz",
            r"overhead=0\.20/real/([^/]+)/traces/random_start/(\d+)\.json$"):
        found.setdefault(match[1], {})[int(match[2])] = (
            window["metadata"]["start_time"], [1 - out for out in window["data"]])
    return {trace: [windows[n] for n in sorted(windows)] for trace,
            windows in sorted(found.items())}


def v100():
    """{zone: (offered, spot prices, on-demand price)}, ticks of 195 s."""
    data = folder() / "skynomad/data"
    zones = {}
    for name, prices in json.loads((data / "v100_spot_prices.json").read_text()).items():
        zone = name.split("_")[0]
        with open(data / f"real/availability/2023-02-15/processed/{zone}_v100_1.csv") as file:
            zones[zone] = ([int(row["availability"]) for row in csv.DictReader(file)], prices, 3.06)
    return zones


def h100():
    """The same with ticks of 600 s."""
    return {
        match[1]: ([1 - out for out in zone["data"]], zone["prices"],
                   zone["metadata"]["price_info"]["on_demand_price"])
        for match, zone in archived(
            "skynomad/data/converted_multi_region_aligned_h100_16_merged.tar.gz",
            r"/([a-z0-9-]+)_h100_16/full\.json$")
    }


def published_windows(name):
    """[(start, work, deadline)] in seconds, of SkyNomad's own evaluation."""
    with open(folder() / f"skynomad/research/data/{name}.csv") as file:
        return [tuple(round(float(row[key]) * 3600)
                      for key in ("env_start_hours", "task_duration", "deadline_hours"))
                for row in csv.DictReader(file)
                if row["strategy"] == "multi_region_oracle_dp" and row["deadline_ratio"] == "1.5"]


def sixteen_nodes():
    """{trace: instances on offer}, ticks of 300 s."""
    paths = (folder() / "spot-traces/availability/16-node/aws-08-27-2023").glob("*.json")
    return {path.stem: json.loads(path.read_text())["data"] for path in sorted(paths)}


def speedup(gpu, model, batch):
    """{size: rate over that of one GPU}, to one decimal."""
    path = folder() / f"elasticflow/ElasticFlow/scheduler/throughputs_{gpu}/{model}.csv"
    with open(path) as file:
        row = next(row for row in csv.DictReader(file) if row["global_batch_size"] == str(batch))
    return {size: round(float(row[str(size)]) / float(row["1"]), 1) for size in (4, 8, 16)}


def gpu_speeds():
    """{job: {GPU type: rate over that on its fastest type}} on one GPU, in twentieths."""
    table = json.loads((folder() / "gavel/scheduler/simulation_throughputs.json").read_text())
    rates = {job: {gpu: table[gpu][job]["null"] for gpu in GPU_PRICES}
             for job in table["v100"] if job.endswith(", 1)")}
    return {job: {gpu: round(20 * rate / max(own.values())) / 20 for gpu, rate in own.items()}
            for job, own in rates.items()}


def node_events(name):
    """[(seconds, nodes on offer)]."""
    nodes, counts = set(), {}
    with open(folder() / f"bamboo/traces/{name}-trace.csv") as file:
        for milliseconds, event, node in csv.reader(file):
            (nodes.add if event == "add" else nodes.discard)(node)
            counts[int(milliseconds) // 1000] = len(nodes)
    return sorted(counts.items())


def is_fitted(one_zone_trace):
    return one_zone_trace.startswith("us-west-2a")
