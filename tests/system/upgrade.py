"""dpkg upgrades the first release's package, and what the user had goes on working.

It needs root, and builds twice, so it is not among the tests that run by default:

    autotools/system-test tests/system/upgrade.py

Both packages are installed in an overlay of this machine, which is thrown away.
"""

import os
import shlex

import pytest

import lab
from losses import launch, resizes, settings
from packages import clone, run

FIRST_RELEASE = "932e54a"
CONFIG = "/etc/gputide/gputide.conf"


def package(commit):
    source = clone(commit)
    run(source, "env", "DEB_BUILD_OPTIONS=noopt nocheck noautodbgsym", "dpkg-buildpackage",
        "--build=binary", "--no-sign")
    return next(source.parent.glob("gputide_*.deb"))


@pytest.fixture
def root():
    folder = lab.scratch_folder("overlay")
    root = folder / "root"
    run(folder, "mount", "-t", "tmpfs", "tmpfs", folder)
    for name in ("upper", "work", "root"):
        (folder / name).mkdir()
    run(folder, "mount", "-t", "overlay", "overlay", "-o",
        f"lowerdir=/,upperdir={folder}/upper,workdir={folder}/work", root)
    for shared in ("/proc", "/dev", os.environ["TMPDIR"]):
        run(folder, "mount", "--bind", shared, f"{root}{shared}")
    yield root
    run("/", "umount", "--recursive", folder)


def test_configuration_journal_and_behaviour_are_kept(cluster, make_agent, root):
    def install(commit):
        run("/", "chroot", root, "dpkg", "--force-confold", "--install", package(commit))

    program = lab.scratch_folder("bin") / "gputide"
    program.write_text(f'#!/bin/sh\nexec chroot {shlex.quote(str(root))} /usr/bin/gputide "$@"\n')
    program.chmod(0o755)
    install(FIRST_RELEASE)
    agent = make_agent(str(program))
    cluster.add_nodes(5)
    nodes = launch(cluster, lab.indexed_job("bert", 5, annotations={"gputide/elastic": None}), 5)
    # The role is the one that the first release prints, and stays so.
    agent.configure(settings(cluster, state_dir="/var/lib/gputide", policy={
        "warmup": "0s", "scale_interval": "1h", "rules": [{"name": "less", "scale": "-1"}]}))
    saved = root / CONFIG[1:]
    saved.write_text(written := agent.config_path.read_text())
    agent.config_path.unlink()
    agent.start()
    cluster.wait_running("bert", 4)
    lab.wait_for(lambda: agent.json("explain", "bert")["reason"] == "interval", "the change's end")
    agent.cli("hold", "bert", "--min", "2", "--for", "1h")
    before = agent.json("log")
    agent.stop()

    install("HEAD")
    assert saved.read_text() == written
    agent.start()
    explained = agent.json("explain", "bert")
    assert (explained["reason"], explained["initial"], explained["min"]) == ("interval", 5, 2)
    assert agent.json("log")[:len(before)] == before
    workers = cluster.pods("bert")
    cluster.taint(nodes[3])
    assert cluster.wait_running("bert", 3)[0]["metadata"]["uid"] == workers[0]["metadata"]["uid"]
    lab.wait_for(lambda: resizes(agent, "bert") == [(5, 4), (4, 3)], "the shrink in the log")
    assert "gputide/status" not in cluster.get("Job", "bert")["metadata"]["annotations"]
    assert not agent.json("status")["missing_permissions"]
    agent.stop()
