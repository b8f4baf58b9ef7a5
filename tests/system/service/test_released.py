"""Whatever a release has shipped, printed or stored keeps working. See tests/README.md."""

import json
import re
import time
from datetime import datetime
from pathlib import Path

import pytest

import lab
from released import interface, meaning, snapshot, story

RELEASES = sorted(path.parent for path in
                  Path(__file__).parents[1].glob("released/*/journal.sql"))


@pytest.fixture(params=RELEASES or [None], ids=lambda folder: folder and folder.name)
def release(request):
    assert request.param, "no release is recorded"
    return request.param


@pytest.fixture
def site(cluster, proxy, prometheus, stub, webhook, make_agent):
    with lab.WebhookReceiver() as pager:
        installation = story.Installation(make_agent(), cluster, proxy, prometheus, stub, webhook,
                                          pager)
        yield installation
        if installation.agent.process:
            installation.agent.stop()


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


def test_every_command_keeps_its_flags(release, agent):
    now = interface.commands(agent)
    assert [(name, flag) for name, flags in recorded(release, "commands").items()
            for flag in flags if flag not in now.get(name, [])] == []


def test_every_configuration_loads_and_decides_as_it_did(release, agent):
    now = {path.name: meaning.of_config(agent, release, path)
           for path in release.glob("configs/*.conf")}
    released = recorded(release, "configs")
    # The planner promises a deadline and a low cost, and may find another way to them.
    for verdict in released.values():
        for policy in verdict.get("policies", []):
            if any(line.endswith((" plan", " safety-net")) for line in policy["replayed"]):
                del policy["replayed"]
                policy["is_near_optimum"] = True
    assert interface.changed_values(released, now) == []


def test_the_example_replays_as_it_did(release, agent):
    released, now = recorded(release, "example"), meaning.of_example(agent, release)
    assert not interface.lost_fields(released, now)
    if release.name == "0.1.0":
        # Its replay of a planned job left out what the service does: stops, and Pending workers.
        assert now["cost"] == pytest.approx(released["cost"], rel=0.03)
        released = {key: released[key] for key in (
            "label", "start", "currency", "missed_deadlines", "work_hours", "baselines")}
    assert interface.changed_values(released, now) == []


def test_the_log_the_ledger_and_the_facts_read_as_they_did(release, agent):
    now = meaning.of_journal(agent, release)
    released = recorded(release, "journal")
    if release.name == "0.1.0":
        # Its replay priced the size that was asked for, and not the workers that had a node.
        then, replayed = (each["replay --recorded --decisions"] for each in (released, now))
        for old, new in zip([then, *then["jobs"]], [replayed, *replayed["jobs"]], strict=True):
            for row, other in (old, new), (old["live"], new["live"]):
                assert other["cost"] == pytest.approx(row.pop("cost"), rel=0.1, abs=0.001)
    assert interface.changed_values(released, now) == []


def test_every_output_keeps_its_fields(release, site):
    released, once = recorded(release, "outputs"), story.live(site)
    lost = {}

    def is_whole():
        for name, output in list(released.items()):
            now = once[name] if name in once else interface.ask(site, name)
            lost[name] = interface.lost_fields(output, now)
            if not lost[name]:
                del released[name], lost[name]
        return not set(lost) - set(once)

    try:
        lab.wait_for(is_whole, "the fields that come with time")
    finally:
        assert lost == {}


class Upgrade:
    """The installation as the release's crash left it, moved to the present and this cluster."""

    def __init__(self, release, site):
        self.site, self.agent, self.cluster = site, site.agent, site.cluster
        snapshot.wait_clear_of_midnight()
        then, now = recorded(release, "crash")["time"], int(time.time() * 1000)

        def moved(name):
            text = snapshot.shifted((release / name).read_text(), then, now)
            return text.replace(story.NAMESPACE, self.cluster.namespace)

        crash = json.loads(moved("crash.json"))
        self.cluster.kubelet.hold("planned-")  # so that all its work is the journal's
        for obj in crash["objects"]:
            self.cluster.create(obj)
        site.add_second_nodes()
        for name, size in ("bert", 3), ("paused", 2), ("held", 3), ("landed", 3), ("unsent", 2):
            self.cluster.wait_running(name, size)
        self.uids = {name: obj["metadata"]["uid"] for name, obj in site.objects().items()}
        self.journal = snapshot.renamed(moved("journal.sql"), {
            uid: self.uids[name] for name, uid in crash["uids"].items() if name in self.uids})
        # These pods stand for the ones that a loss was told about, so they must not look newer.
        self.journal = re.sub(r'"youngest":\d+', f'"youngest":{int(time.time() * 1000)}',
                              self.journal)
        self.outputs = json.loads(moved("outputs.json"))
        self.crashed = crash["time"] / 1000
        snapshot.load(self.journal, self.agent.state_dir / "journal.db")

    def stored(self, space, job):
        return snapshot.state(self.journal, space)[self.uids[f"StatefulSet/{job}"]]

    def news(self, job, *keys):
        """These fields of the job's log entries since the crash."""
        return [tuple(entry.get(key) for key in keys)
                for entry in self.agent.json("log", job, "--all", "--last", 1000)
                if seconds(entry["time"]) > self.crashed]

    def patches(self, job):
        return [request for request in self.site.proxy.writes() if request.path.endswith(f"/{job}")]


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()


def check_job_state(upgrade):
    """The price lies between the rule's `when` and `until`, so only memory keeps it active."""
    row = upgrade.site.wait_explained("bert", lambda row: row["facts"]["offer.ratio"]["value"]
                                      and row["rules"][1]["state"] == "counting")
    cheap, idle = row["rules"]
    assert (row["size"], row["initial"], cheap["state"]) == (3, 2, "active")
    assert idle["true_since"] == upgrade.outputs["explain bert"]["rules"][1]["true_since"]
    for job in "bert", "frail":
        row, before = upgrade.agent.json("explain", job), upgrade.outputs[f"explain {job}"]
        assert [row[key] for key in ("last_change", "restarts_spent")] == \
            [before[key] for key in ("last_change", "restarts_spent")]


def check_open_resizes(upgrade):
    """The one that landed is claimed and not sent again. The other is dropped, and made anew."""
    lab.wait_for(lambda: ("outcome", "done") in upgrade.news("landed", "type", "outcome"), "an end")
    assert ("resize", "rule", 2, 3) in upgrade.news("landed", "type", "reason", "from", "to")
    assert not upgrade.patches("landed")
    upgrade.cluster.wait_running("unsent", 3)
    assert ("outcome", "dropped") in upgrade.news("unsent", "type", "outcome")


def check_open_eviction(upgrade):
    """Only the journal has the notice. The loss was charged before, and is not charged again."""
    lab.wait_for(lambda: [pod for pod in upgrade.cluster.pods("moving")
                          if pod["spec"].get("nodeName") not in (None, story.MOVING_NODE)],
                 "the worker to move")
    row = upgrade.site.wait_explained("moving", lambda row: row["running"] == 1)
    assert (row["size"], row["restarts_spent"]) == (1, 1)
    assert "the cloud wants it back" in upgrade.agent.cli("status").stdout


def check_pauses_and_holds(upgrade):
    """The Lease is gone, so they come from the journal."""
    agent = upgrade.agent
    assert [(each["job"].split("/")[-1], each["min"], each["reason"])
            for each in sorted(agent.json("hold", "--list")["holds"], key=lambda each: each["min"])
            ] == [("lab", 2, "a sweep"), ("held", 3, "a benchmark")]
    pause, = agent.json("pause", "--list")["pauses"]
    assert pause["until"] == upgrade.outputs["pause --list"]["pauses"][0]["until"]
    assert (agent.json("explain", "held")["min"], upgrade.cluster.size("StatefulSet", "paused")) \
        == (3, 2)
    agent.cli("resume", "paused")
    upgrade.cluster.wait_running("paused", 3)


def check_floors(upgrade):
    """A floor that was set outside is taken back once nothing asks for it."""
    site, agent = upgrade.site, upgrade.agent
    row = site.wait_explained("lab", lambda row: row["size"] == 2)
    assert row["last_change"] == upgrade.outputs["explain lab"]["last_change"]
    assert ("resize",) not in upgrade.news("lab", "type")
    agent.cli("hold", "--release", "lab")
    lab.wait_for(lambda: site.ray.floors[-1:] == [0], "Ray's floor to be withdrawn")
    assert not upgrade.patches("autoscaled")
    assert agent.json("explain", "autoscaled")["min"] == 1


def check_alerts(upgrade):
    """The queued ones are delivered, and the standing one ends under its own key."""
    site = upgrade.site
    queued = snapshot.state(upgrade.journal, "outbox")
    letters = [queued[key] for key in sorted(queued, key=lambda key: int(key.split("/")[1]))]
    ids = {letter["id"] for letter in letters}

    def received(hook, key, values):
        return [each["data"] for each in hook.messages if each["data"][key] in values]

    lab.wait_for(lambda: len(received(site.pager, "id", ids)) >= len(ids), "the queued alerts")
    assert letters and interface.changed_values(letters, received(site.pager, "id", ids)) == []
    standing, = upgrade.outputs["status"]["alerts"]["standing"]
    site.set_price(0.6, "spare.csv", on_demand=0.001)
    told = lab.wait_for(lambda: received(site.ops, "key", [standing["key"]]), "the outage to end")
    assert [(each["status"], each["since"]) for each in told] == [("resolved", standing["since"])]


def check_planner(upgrade):
    done = upgrade.stored("plans", "planned")["done"]
    row = upgrade.site.wait_explained("planned", lambda row: row.get("plan"))
    assert done > 0 and row["plan"]["work_done"] == pytest.approx(done, rel=0.05)


def check_spend(upgrade):
    """Workers now cost next to nothing. The time of the outage is charged at the old rate."""
    before, now = ([row for row in status["budgets"] if row["policy"] == "research"][0]
                   for status in (upgrade.outputs["status"], upgrade.agent.json("status")))
    hours = (time.time() - seconds(upgrade.outputs["status"]["time"])) / 3600
    for cap in "per_day", "per_month":
        spent = before[cap]["used"]
        assert 0 < spent <= now[cap]["used"] <= spent + before["per_hour"]["used"] * hours


def test_the_service_carries_on_from_the_journal(release, site):
    upgrade = Upgrade(release, site)
    site.pager.reply = lab.Reply()
    site.set_price(0.6, on_demand=0.001)
    site.agent.start(site.config)
    for check in (check_spend, check_planner, check_job_state, check_open_resizes,
                  check_open_eviction, check_pauses_and_holds, check_floors, check_alerts):
        check(upgrade)
    assert not list(site.agent.state_dir.glob("*damaged*"))
