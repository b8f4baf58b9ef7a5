"""`check` and `demo` as users run them."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def test_check_says_what_version_2_would_change_and_refuses_others(agent):
    policy = 'policies = ({ name = "a"; selector = "team=a"; });'
    agent.configure(policy)
    told = [line for line in agent.cli("check").stdout.splitlines() if "version" in line]
    assert len(told) == 1 and "show that they are elastic" in told[0]
    agent.configure("version = 2;\n" + policy)
    assert "elastic" not in agent.cli("check").stdout
    assert agent.json("check")["version"] == 2
    agent.configure("version = 3;\n" + policy)
    assert "conf:1: this gputide knows versions" in agent.cli("check", status=2).stderr


def test_the_example_is_a_dry_run_as_it_ships(agent):
    assert "dry run" in agent.cli("check", ROOT / "conf/gputide.conf").stdout


def test_every_error_comes_in_one_pass(agent):
    agent.configure('mode = "enforc";\n'
                    'policies = ({ name = "a"; selector = "team=a"; warmpu = "1m";\n'
                    '  min = 4294967297;\n'
                    '  rules = ({ name = "r"; when = "gpu.utl < 5"; scale = "min";\n'
                    '             for = 5m; }); });\n')
    result = agent.cli("check", status=2)
    lines = result.stderr.splitlines()
    mends = ['"enforce"', "`warmup`", "`min`", "gpu.util", '"5m"']
    assert len(lines) == len(mends) and not result.stdout
    for number, (line, mend) in enumerate(zip(lines, mends), 1):
        assert line.startswith(f"{agent.config_path}:{number}: ") and mend in line
    assert json.loads(agent.cli("check", "--json", status=2).stdout)["errors"] == lines


def test_what_can_never_apply_is_a_warning(agent):
    rules = [{"name": "all", "scale": "max"}, {"name": "late", "scale": "min"}]
    agent.configure({"policies": [{"name": "a", "selector": "x=1,y=2", "rules": rules},
                                  {"name": "b", "selector": "y=2, x=1"}]})
    report = agent.json("check")
    assert report["valid"] and [policy["name"] for policy in report["policies"]] == ["a", "b"]
    assert 'rule "late" can never win' in report["warnings"][0]
    assert 'policy "b" gets no job' in report["warnings"][1]


def test_the_demo_tells_its_story_without_a_file(agent):
    result = agent.cli("demo")
    steps = re.findall(r"(\d) -> (\d) [#.]+ +(\S+)", result.stdout)
    assert [f"{step[0]}>{step[1]} {step[2]}" for step in steps] == [
        "4>6 cheap", "6>8 cheap", "8>2 too-dear", "2>4 restore", "4>4 migrate",
        "4>2 idle", "2>4 restore"]
    assert "gputide doctor" in result.stdout and not result.stderr
    assert not list(agent.state_dir.iterdir())
