"""`gputide replay` as users run it. It needs no cluster."""

from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[3] / "conf/examples/synthetic.conf"


def test_the_example_is_labelled_and_nothing_in_time_beats_its_optimum(agent):
    report = agent.json("replay", EXAMPLE, "--compare")
    assert report["label"].startswith("Synthetic") and report["missed_deadlines"] == 0
    optimum = report["baselines"].pop("optimum")
    assert optimum["exact"] and len(report["baselines"]) == 9
    assert all(run["cost"] >= optimum["cost"] for run in [report, *report["baselines"].values()]
               if not run["missed_deadlines"])
    assert report["cost"] < report["baselines"]["on-demand-only"]["cost"]


def test_a_baseline_that_did_less_says_so_beside_its_saving(agent):
    caveat = "did 112.3 hours of useful work to the policy's 160.0 and missed 1 deadline"
    against = ["replay", EXAMPLE, "--against", "spot-only,on-demand-only"]
    baselines = agent.json(*against)["baselines"]
    assert baselines["spot-only"]["caveat"] == caveat and baselines["spot-only"]["saving"] < 0
    assert not baselines["on-demand-only"]["caveat"] and baselines["on-demand-only"]["saving"] > 0
    for form in ([], ["--csv"]):
        lines = agent.cli(*against, *form).stdout.splitlines()
        assert [line[:9] for line in lines if caveat in line] == ["spot-only"]


def test_the_cluster_example_migrates_and_its_cost_adds_up(agent):
    report = agent.json("replay", EXAMPLE.with_name("cluster.conf"), "--decisions", "--compare")
    assert "migrate" in {decision["reason"] for decision in report["decisions"]}
    assert report["evictions"] == 0 < report["baselines"]["spot-only"]["evictions"]
    assert report["cost"] == pytest.approx(sum(
        report[f"{part}_cost"] for part in ("spot", "on_demand", "restart", "move", "unused")))
    assert "cluster" in report["not_compared"]["optimum"]


def test_policies_come_from_the_configuration_and_faults_exit_with_2(agent):
    agent.configure({"policies": [{"name": "small", "selector": "team=a",
                                   "rules": [{"name": "shrink", "scale": "min"}]}]})
    agent.write("prices.csv", "Instance Type;Price\r\ng5.xlarge;0,50\r\n")
    scenario = agent.write("scenario.conf", 'prices = "prices.csv"; duration = "10h";\n'
                           'jobs = ({ name = "bert"; policy = "small"; size = 4; });')
    report = agent.json("replay", scenario)
    assert (report["cost"], report["resizes"], report["missed_deadlines"]) == (5, 1, 0)
    text = agent.cli("replay", scenario, "--compare", "--decisions").stdout
    assert "4 -> 1" in text and "Not compared: greedy needs work and a deadline" in text

    assert "no baseline" in agent.cli("replay", scenario, "--against", "best", status=2).stderr
    assert agent.cli("replay", "--recorded", status=1).stderr
    agent.write("prices.csv", "instance_type,price\ng5.xlarge,0.5\ng6.xlarge,cheap\n")
    assert "prices.csv:3:" in agent.cli("replay", scenario, status=2).stderr


def test_replay_and_prices_read_no_secret_that_they_do_not_use(agent):
    agent.write("prices.csv", "instance_type,price\ng5.xlarge,0.5\n")
    scenario = agent.write("scenario.conf", 'prices = "prices.csv"; duration = "10h";\n'
                           'jobs = ({ name = "bert"; policy = "small"; });')
    settings = {
        "prices": [{"provider": "file", "path": "prices.csv"}],
        "gpu": {"provider": "prometheus", "url_file": "absent.url", "token_file": "absent.key"},
        "alerts": [{"name": "ops", "url_file": "absent.url", "secret_file": "absent.key"}],
        "policies": [{"name": "small", "selector": "team=a"}]}
    agent.configure(settings)
    assert "absent.key" in agent.cli("check", status=2).stderr
    assert agent.json("replay", scenario)["cost"] == 5
    assert agent.json("prices")[0]["price"] == 0.5

    settings["prices"] = [{"provider": "aws", "region": "us-west-2", "access_key_id": "id",
                           "endpoint": "http://127.0.0.1:1",
                           "secret_access_key_file": "absent.key"}]
    agent.configure(settings)
    assert agent.json("replay", scenario)["cost"] == 5
    assert "secret_access_key_file" in agent.cli("prices", status=2).stderr


def test_a_fault_is_blamed_on_the_file_that_has_it(agent):
    scenario = agent.write("scenario.conf", 'prices = "prices.csv";\n'
                           'jobs = ({ name = "bert"; policy = "small"; });')
    agent.configure({"policies": [{"name": "small", "selector": "team=a", "warmup": "soon"}]})
    errors = agent.cli("replay", scenario, status=2).stderr
    assert "`warmup`" in errors and "no policy" not in errors
    assert "-c FILE" not in agent.cli("replay", "absent.conf", status=2).stderr
