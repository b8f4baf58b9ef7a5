"""What a program makes of a release's files, as values that a later one must give too."""

import json
import shutil
from pathlib import Path
from typing import Any

import lab
from test_manual import with_stand_ins

from . import snapshot


def of_config(agent: lab.Agent, release: Path, path: Path) -> dict[str, Any]:
    """What `check` says, and what each policy does to a job on the example's prices."""
    agent.configure(with_stand_ins(agent, path.read_text()))
    verdict = agent.json("check", status=None)
    del verdict["files"]
    shutil.copy(release / "examples/prices.csv", agent.folder)
    agent.write("usage.csv", "time,job,gpu_util\n" + "".join(
        f"2026-03-02T{hour:02}:00:00Z,job,{util}\n" for hour, util in ((0, 95), (8, 2), (16, 95))))
    for policy in verdict.get("policies", []):
        scenario = agent.write("scenario.conf", lab.render_config({
            "prices": "prices.csv", "usage": "usage.csv", "tick": "10m", "duration": "36h",
            "jobs": [{"name": "job", "policy": policy["name"], "size": 4, "work": "60h",
                      "deadline": "30h"}]}))
        result = agent.json("replay", scenario, "--decisions", "--against", "optimum")
        policy["replayed"] = [" ".join(str(each[key]) for key in ("time", "from", "to", "reason"))
                              for each in result["decisions"]]
        policy["is_near_optimum"] = not result["missed_deadlines"] and (
            result["cost"] <= 1.03 * result["baselines"]["optimum"]["cost"])
    return verdict


def of_example(agent: lab.Agent, release: Path) -> Any:
    return agent.json("replay", release / "examples/synthetic.conf", "--compare", "--decisions")


def of_journal(agent: lab.Agent, release: Path) -> dict[str, Any]:
    """Reads it as it was written, with no service. The period is fixed, so nothing ages."""
    crash = json.loads((release / "crash.json").read_text())
    snapshot.load((release / "journal.sql").read_text(), agent.state_dir / "journal.db")
    agent.configure(f'state_dir = "{agent.state_dir}";\n' + (release / "policies.conf").read_text())
    period = ["--since", crash["since"], "--until", crash["until"]]
    return {" ".join(command): agent.json(*command, *period) for command in (
        ["log", "--all", "--last", "10000"], ["report"], ["report", "--by", "policy,day"],
        ["replay", "--recorded", "--decisions"])}
