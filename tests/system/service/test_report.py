"""`gputide report` and its page, from a running service, a stopped one, and a replay."""

import contextlib
import csv
import http.client
import io
import time
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import pytest

import lab

MARKUP = "=1+1<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def read_page(source):
    page = Page(source)
    assert "svg" in page.tags and "script" not in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)
    return page.text


def fetch(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        client.request("GET", path)
        reply = client.getresponse()
        return reply.status, reply.read().decode()


def test_a_shrink_is_reported_while_the_service_runs_and_after(cluster, prometheus, exporter,
                                                               agent):
    cluster.add_nodes(4)
    cluster.create(lab.indexed_job("bert", 4))
    cluster.wait_running("bert", 4)
    exporter.set_job("bert", util=90)
    gpu_series = exporter.handler

    def serve(request):
        exporter.extra = f'steps{{run="bert"}} {10 * time.time()}\n'
        return gpu_series(request)

    def figure(name):
        return sum(row[name] or 0 for row in agent.json("report")["rows"])

    port = lab.free_port()
    agent.write("prices.csv", "instance_type,price,on_demand,currency\ng5.xlarge,0.5,1,EUR\n")
    exporter.handler = serve
    try:
        agent.start({
            "mode": "enforce", "listen": f"127.0.0.1:{port}", "kubernetes": cluster.config(),
            "gpu": prometheus.config(), "prices": [{"provider": "file", "path": "prices.csv"}],
            "progress": {"counter": "max(steps{run='$job'})"},
            "policies": [{
                "name": "research", "selector": "team=research", "min": 2, "warmup": "0s",
                "rules": [{"name": "idle", "when": "gpu.util < 20", "for": "1s", "scale": "min"}],
            }],
        })
        lab.wait_for(lambda: figure("work") > 10, "work to be counted")
        exporter.set_job("bert", util=3)
        cluster.wait_size("Job", "bert", 2)
        lab.wait_for(lambda: figure("released_gpu_hours") > 0, "GPUs to be released")
    finally:
        exporter.handler = gpu_series
    assert figure("freed_node_hours") == 0
    held = {pod["spec"].get("nodeName") for pod in cluster.pods("bert")}
    cluster.remove_node(next(node["metadata"]["name"] for node in cluster.list("Node")
                             if node["metadata"]["name"] not in held))
    lab.wait_for(lambda: figure("freed_node_hours") > 0, "a node to be freed")

    with ThreadPoolExecutor(4) as pool:
        for status, source in pool.map(lambda _: fetch(port, "/report?job=bert"), range(4)):
            assert status == 200 and "4 → 2" in read_page(source)
    assert fetch(port, "/report?since=soon")[0] == fetch(port, "/report?job=nobody")[0] == 400

    agent.stop()
    report = agent.json("report", "--job", "bert")
    [row] = [row for row in report["rows"] if row["currency"] == "EUR"]
    assert row["resizes"] == 1 and row["cost_per_work"] > 0
    assert row["spend"] == pytest.approx(row["gpu_hours"] / 2, abs=2 * row["unpriced_hours"] + 1e-6)
    assert row["modelled_saving"] == pytest.approx(row["released_gpu_hours"] / 2, rel=0.01)
    assert row["work"] <= 10 * 3600 * row["observed_hours"] + 20
    assert report["unobserved"][-1]["until"] == report["until"]

    table = list(csv.DictReader(io.StringIO(agent.cli("report", "--by=policy", "--csv").stdout)))
    assert sum(float(line["spend"] or 0) for line in table) == pytest.approx(row["spend"])
    assert "SAVING*" in agent.cli("report").stdout
    agent.cli("report", "--html", "report.html")
    assert "4 → 2" in read_page((agent.folder / "report.html").read_text())
    assert "nobody" in agent.cli("report", "--policy", "nobody", status=2).stderr


def test_bad_options_are_named(agent):
    agent.configure({})
    for options, cause in ((["--by", "day,week"], "policy,month"), (["--since", "May"], "a date"),
                           (["--since", "1h", "--until", "2h"], "not before"),
                           (["--csv", "--json"], "only one")):
        assert cause in agent.cli("report", *options, status=2).stderr
    assert "does not exist" in agent.cli("report", status=1).stderr


def test_a_replay_makes_the_same_page(agent):
    """Fixed size costs 4 x (1 + 1 + 3 + 3) = 32, and the policy 4 x 2 + 1 x 6 = 14."""
    agent.write("prices.csv", "time,instance_type,price,on_demand\n"
                              "2027-03-01T00:00:00Z,g5.xlarge,1,4\n"
                              "2027-03-01T02:00:00Z,g5.xlarge,3,4\n")
    agent.write("day.conf", f"""
        tick = "10m"; duration = "4h"; prices = "prices.csv";
        jobs = ( {{ name = "{MARKUP}"; policy = "thrifty"; size = 4; restart_cost = "0s"; }} );
        policies = ( {{ name = "thrifty"; selector = "a=b"; min = 1; max = 4; rules = (
            {{ name = "dear"; when = "price.ratio > 0.7"; for = "0s"; scale = "min"; }} ); }} );
    """)
    assert agent.json("replay", "day.conf", "--html", "replay.html")["cost"] == 14
    text = read_page((agent.folder / "replay.html").read_text())
    for expected in (MARKUP, "The policy paid 14.00", "Fixed size on spot32.00",
                     "not like for like: it did 16.0 hours", "4 → 1"):
        assert expected in text
    assert "cannot write" in agent.cli("replay", "day.conf", "--html", "no/such", status=1).stderr
