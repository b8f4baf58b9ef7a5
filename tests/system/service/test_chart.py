"""The Helm chart, and what the service does for its sake."""

import contextlib

import pytest
import yaml

import lab
from chart import CHART, Release, helm, project
from operators import crds

PLAIN = 'version = 2; policies = ({ name = "a"; selector = "a=b"; });'


def test_it_lints_and_its_default_role_is_that_of_a_dry_run(agent):
    result = helm("lint", "--strict", CHART)
    assert result.returncode == 0, result.stdout
    version = agent.cli("--version").stdout.split()[-1]
    agent.configure(PLAIN)
    assert (CHART / "files/role.yaml").read_text() == agent.cli("rbac").stdout, \
        f"save there what `gputide rbac` prints for: {PLAIN}"
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize("config, option, told", [
    ('listen = "127.0.0.1:9842";', "", "the probes cannot reach"),
    ('version = 2; state_dir = "state";', "", "take `state_dir` out"),
    ("# lease = {};", "standby=true", "both pods would act"),
    ('mode = "enforce";', "", "the default role is read-only"),
    ("", "rbac.role=kind: List", "has no role in it"),
    ("", "stanby=true", "stanby"),
    ('# mode = "enforce";\r\nlisten: ":9842"\r\nstate_dir = "/var/lib/gputide"', "", ""),
])
def test_what_cannot_work_in_a_pod_is_refused_with_its_fix(tmp_path, config, option, told):
    (tmp_path / "conf").write_text(config)
    result = helm("template", CHART, f"--set-file=config={tmp_path}/conf",
                  *[f"--set={option}"] * bool(option))
    assert bool(result.returncode) == bool(told) and told in result.stdout, result.stdout


def test_it_installs_under_the_restricted_level_and_off_spot_nodes(cluster, agent):
    crds.define(cluster, "monitoring.coreos.com/v1", "ServiceMonitor")
    cluster.add_nodes(2, gpus=0)
    steady, = cluster.add_nodes(1, gpus=0, spot=False)
    with contextlib.closing(Release(cluster)) as release:
        config = {"mode": "enforce", "kubernetes": {"namespaces": (cluster.namespace,)},
                  "lease": {"namespace": release.namespace},
                  "policies": [{"name": "research", "selector": "team=research"}]}
        release.install(config, lambda path: agent.cli("rbac", "-c", path).stdout,
                        "--set=standby=true,serviceMonitor.enabled=true,persistence.enabled=false")
        release.pods(2)
        lab.wait_for(lambda: {pod["spec"].get("nodeName") for pod in release.pods(2)}
                     == {steady, None}, "one pod to take the only node that is not spot")
        lab.wait_for(lambda: release.may("patch", "batch", "jobs", cluster.namespace), "the role")
        assert release.may("list", "", "nodes", "")
        assert not release.may("patch", "batch", "jobs", release.namespace)
        assert not release.may("get", "", "secrets", release.namespace)
        agent.configure(release.files()["gputide.conf"])
        assert "listen" in agent.config_path.read_text() and agent.cli("check")


def test_a_configuration_that_the_kubelet_swaps_is_reloaded(cluster, agent):
    def swap(policy, size=4):
        agent.configure({"kubernetes": kubernetes,
                         "policies": [{"name": policy, "selector": "a=b", "max": size}]})
        project(folder, {"gputide.conf": agent.config_path.read_text()})

    def reloads():
        return [entry["reason"] for entry in agent.json("log") if "reload" in entry["reason"]]

    folder, kubernetes = lab.scratch_folder("projected"), cluster.config()
    swap("first")
    service = agent.spawn("run", "--watch-config", "-c", folder / "gputide.conf")
    service.wait_until(lambda: agent.cli("status", status=None).stdout)
    swap("faulty", size="many")
    lab.wait_for(lambda: "max" in service.log(), "the refusal")
    swap("second")
    lab.wait_for(lambda: reloads() == ["reload-failed", "reloaded"], "one reload for each change")
    assert "second" in service.log()
