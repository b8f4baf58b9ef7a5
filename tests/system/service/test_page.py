"""The live page, in a real browser."""

import contextlib
import json
import re
import time

import lab
import pytest
from losses import settings

TOKEN = "correct-horse-battery-staple"
PRICES = "instance_type,price,on_demand\ng5.12xlarge,2.4,5.67\n"
# Workers, GPU usage, and how much of the work is done.
JOBS = {"llama-sft": (4, 94, 0.62), "bert-large": (3, 88, 0.31), "vit-sweep": (3, 4, 0.12),
        "whisper-ft": (2, 81, 0.87), "resnet-ablation": (2, 91, 0.45), "t5-distil": (2, 76, 0.08),
        "clip-eval": (1, 63, 0.53), "diffusion-lora": (2, 97, 0.74)}
WORK = 100_000
SPEC = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 60}


@pytest.fixture(scope="module")
def shared_browser():
    with contextlib.closing(lab.Browser()) as browser:
        yield browser


@pytest.fixture
def browser(shared_browser, agent):
    yield shared_browser
    errors = shared_browser.errors()
    shared_browser.open("about:blank")
    assert not errors


@pytest.fixture
def port():
    return lab.free_port()


def train(cluster, exporter):
    """Each job counts steps, at a speed that grows less than its size does."""
    steps = {name: done * WORK for name, (_, _, done) in JOBS.items()}
    last = [time.monotonic()]

    def counters():
        span, last[0] = time.monotonic() - last[0], time.monotonic()
        running = [pod["metadata"]["labels"].get("app") for pod in cluster.kubelet.pods()
                   if pod["status"]["phase"] == "Running"]
        for name in steps:
            steps[name] += span * 0.9 * running.count(name) ** 0.8
        return "".join(f'steps_total{{run="{name}"}} {done}\n' for name, done in steps.items())

    exporter.extra = counters
    for name, (_, usage, _) in JOBS.items():
        exporter.set_job(name, util=usage)


def test_a_fleet_through_a_resize_a_migration_and_an_outage(
        cluster, prometheus, exporter, webhook, agent, browser, port):
    page = f"http://127.0.0.1:{port}/"
    agent.write("prices.csv", PRICES)
    rules = [{"name": "idle", "when": "gpu.util < 20", "for": "1s", "scale": "min"},
             {"name": "expensive", "when": "price.ratio > 0.7", "for": "10m", "scale": "-50%"}]
    agent.start(settings(
        cluster, webhook, {"max": 8, "warmup": "0s", "save_time": "5s", "rules": rules,
                           "whole_nodes": False, "budget": {"per_hour": 30, "gpus": 32}},
        version=2, listen=f"127.0.0.1:{port}", external_url=page, outage_after="1s",
        prices=[{"provider": "file", "path": "prices.csv"}], gpu=prometheus.config(),
        progress={"counter": "max(steps_total{run='$job'})", "window": "4s"}))
    browser.open(page)
    browser.wait_text("#jobs", "No job matches a policy's selector")
    browser.inspect("empty")

    cluster.add_nodes(4, gpus=4, instance_type="g5.12xlarge", labels={"pool": "shared"})
    alone = cluster.add_nodes(3, instance_type="g5.12xlarge", labels={"pool": "own"})
    train(cluster, exporter)
    for name, (size, _, _) in JOBS.items():
        cluster.create(lab.indexed_job(
            name, size, annotations={"gputide/work": str(WORK)}, **SPEC,
            nodeSelector={"pool": "own" if name == "bert-large" else "shared"}))
    browser.wait_text("#jobs tbody tr", "vit-sweep", "1 1 to 8", "0.60", "4%", "12%")
    browser.wait_text("#jobs tbody tr", "llama-sft", "2.40", "94%", "62%")
    browser.wait_text("h1", "Nothing needs a person")
    browser.wait_text("#budgets", "17 of 32 GPUs")
    browser.wait_text("#recent", "vit-sweep", "Resized 3 → 1")
    assert len(browser.texts("#jobs tbody tr")) == 8
    browser.inspect("fleet")

    agent.cli("notify", alone[1], "--in", "10m")
    first = browser.wait_text("#notices li", alone[1], "bert-large")
    assert re.match(r"(10:00|\d:\d\d) ", first)
    lab.wait_for(lambda: browser.texts("#notices li")[0] != first, "the countdown to run")
    assert "bert-large" in browser.texts("#jobs tbody tr")[0]
    browser.inspect("notice")

    alert = webhook.wait_message("it trains on until there is room")
    browser.open(alert["data"]["url"])
    browser.wait_text("#steps [aria-current]", "Train on until there is room for 1 more")
    browser.wait_text("#rules tr", "gpu.util < 20", "gpu.util = 88")
    browser.wait_text("#curve tbody tr", "3 now", "/s")
    browser.inspect("migration-waiting")
    cluster.kubelet.linger("bert-large")
    agent.cli("notify", alone[1], "--in", "15s")
    browser.wait_text("#steps [aria-current]", "Let them save and exit")
    assert "Stop all workers together (done)" in browser.texts("#steps .done")
    browser.inspect("migration-stopped")
    cluster.kubelet.release()
    browser.wait_text("#timeline li", "Resized 3 → 2", "migrate")
    browser.wait_text(".tile", "Workers", "2 of 2")
    assert browser.texts("#timeline svg[role=img]")
    browser.wait_text("#curve tbody tr", "2 now", "/s")
    assert len(browser.texts("#curve circle.measured")) == 2
    browser.inspect("job")

    cluster.remove_node(alone[1])
    exporter.raw = "# nothing\n"
    cluster.patch("Job", "clip-eval", {"metadata": {"annotations": {"gputide/min": "two"}}})
    browser.element("main nav a").click()
    browser.wait_text("#concerns li", "source-down")
    browser.wait_text("#concerns li", "clip-eval", "bad-annotation")
    browser.wait_text("#sources li", "failing")
    browser.wait_text(".tile", "GPU usage unknown")
    assert re.fullmatch(r"\(\d\) gputide", browser.driver.title)
    assert browser.run("return document.querySelector('main section').id") == "concerns"
    browser.inspect("source-down")

    cluster.delete("Job", "vit-sweep")
    browser.open(f"{page}?job=Job/{cluster.namespace}/vit-sweep")
    browser.wait_text("#verdict", "There is no job")
    browser.wait_text("#timeline", "Resized 3 → 1")


def test_signing_in_over_tls_and_losing_the_service(cluster, agent, browser, port):
    pair = lab.authority().loopback
    agent.write("token", TOKEN)
    agent.start(settings(
        cluster, mode="dry-run", listen=f"127.0.0.1:{port}", log_level="debug",
        web={"token_file": "token", "cert_file": str(pair.cert), "key_file": str(pair.key)}))
    browser.open(f"https://127.0.0.1:{port}/")
    browser.element("#token").send_keys("a-guess\n")
    browser.wait_text(".problem", "That is not the token")
    browser.inspect("sign-in")
    browser.element("#token").clear()
    browser.element("#token").send_keys(f"{TOKEN}\n")
    browser.wait_text("header", "Dry run", "Live")
    [cookie] = browser.driver.get_cookies()
    assert cookie["httpOnly"] and cookie["secure"]
    kept = browser.run("return [location.href, localStorage, sessionStorage,"
                       " performance.getEntries().map((entry) => entry.name)]")
    assert TOKEN not in str([kept, cookie, agent.log()])

    agent.stop()
    browser.wait_text("#banner", "The page has lost the service", "What you see is from")
    browser.inspect("lost")
    agent.start()
    browser.wait_text("header", "Live")
    assert browser.texts("#banner") == [""]
    browser.element("#sign-out").click()
    browser.element("#token")
    assert not browser.driver.get_cookies()


def test_two_thousand_jobs_and_names_that_are_markup(cluster, proxy, agent, browser, port):
    """The API server allows no such names, so the list of jobs comes from the proxy."""
    odd = ["<img src=x onerror=alert(1)>", "</script>&amp;\"'", "evil\u202egnp.exe", "שלום-run-7",
           "a?b#c%2Fd+e", "x" * 253]
    names = odd + [f"sweep-{i:04}" for i in range(2000 - len(odd))]
    model = cluster.create(lab.stateful_set("model", 0))
    jobs = [{**model, "metadata": {**model["metadata"], "managedFields": [], "name": name,
                                   "uid": f"uid-{i}"}} for i, name in enumerate(names)]
    jobs[2]["metadata"]["annotations"] = {"gputide/max": "<b>\u202e9</b>"}
    proxy.inject(lambda r: lab.Reply({**json.loads(proxy.forward(r).body), "items": jobs}),
                 lambda r: r.path.endswith("/statefulsets") and not lab.is_watch(r))
    agent.start(settings(cluster, policy={"min": 0}, mode="dry-run", listen=f"127.0.0.1:{port}",
                         kubernetes=cluster.config(proxy.url)))
    browser.open(f"http://127.0.0.1:{port}/")
    browser.wait_text(".tile", "Jobs 2,000")
    browser.wait_text("#concerns", "evil[U+202E]gnp.exe", "<b>")
    assert len(browser.texts("#concerns li")) == 1
    assert len(browser.texts("#jobs tbody tr")) == 25
    assert "\u202e" not in browser.texts("body")[0]
    assert not browser.texts("main img, main script, main b")
    browser.inspect("two-thousand")
    browser.element("[data-more=jobs]").click()
    assert len(browser.texts("#jobs tbody tr")) == 125

    browser.element("#filter").send_keys("sweep-199")
    assert len(browser.texts("#jobs tbody tr")) == 4
    asked = "return performance.getEntriesByType('resource').length"
    before = browser.run(asked)
    lab.wait_for(lambda: browser.run(asked) > before + 1, "a refresh")
    assert browser.run("return [document.activeElement.value, location.search]") == [
        "sweep-199", "?filter=sweep-199"]

    for number, name in enumerate(odd):
        browser.run("const filter = document.getElementById('filter'); filter.value = arguments[0];"
                    "filter.dispatchEvent(new Event('input', {bubbles: true}))", name)
        browser.element("#jobs tbody a").click()
        browser.wait_text("#rules", "The policy has no rules")
        assert browser.texts("h1") == [name.replace("\u202e", "[U+202E]")]
        if number in (2, 5):
            browser.inspect(f"odd-name-{number}")
        browser.driver.back()
        browser.element("#filter")
