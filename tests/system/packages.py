"""Each way of installing gputide gives one that resizes a job.

It builds four times, so it is not among the tests that run by default:

    autotools/system-test tests/system/packages.py

It packages what is committed, and installs only into scratch folders.
"""

import os
import subprocess

import pytest

import lab
from losses import launch, settings

JOBS = f"-j{os.cpu_count()}"


def run(folder, *command):
    result = subprocess.run([str(word) for word in command], cwd=folder, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout[-6000:]}"
    return result.stdout


def clone(commit="HEAD"):
    folder = lab.scratch_folder("clone")
    run(folder, "git", "clone", "--quiet", f"file://{lab.SOURCE_ROOT}", "gputide")
    run(folder / "gputide", "git", "checkout", "--quiet", commit)
    run(folder / "gputide", "autoreconf", "--install")
    return folder / "gputide"


def unpack(tarball):
    folder = lab.scratch_folder("source")
    run(folder, "tar", "-xf", tarball)
    return next(folder.iterdir())


def install(source, *targets):
    prefix, build = lab.scratch_folder("prefix"), source / "build/install"
    build.mkdir(parents=True)
    run(build, "../../configure", f"--prefix={prefix}", "--disable-dependency-tracking")
    for target in ("install", *targets):
        run(build, "make", JOBS, target)
    return prefix


@pytest.fixture(scope="module")
def tarball():
    source = clone()
    run(source, "./configure")
    run(source, "make", "dist")
    return next(source.glob("gputide-*.tar.gz"))


@pytest.fixture
def resizes(cluster, make_agent):
    def check(program, shipped_config):
        agent = make_agent(str(program))
        assert "dry run" in agent.cli("check", shipped_config).stdout
        cluster.add_nodes(4)
        launch(cluster, lab.indexed_job("bert", 4), 4)
        agent.start(settings(cluster, policy={
            "min": 2, "warmup": "0s", "rules": [{"name": "shrink", "scale": "min"}]}))
        cluster.wait_size("Job", "bert", 2)
        cluster.wait_running("bert", 2)

    return check


def test_from_the_debian_package(tarball, resizes):
    source = unpack(tarball)
    run(source, "dpkg-buildpackage", "--build=binary", "--no-sign")
    package = next(source.parent.glob("gputide_*.deb"))
    assert package.name.split("_")[1] == source.name.removeprefix("gputide-")
    run(source, "lintian", "--fail-on", "error,warning", package)
    assert run(source, "dpkg-deb", "--info", package, "conffiles") == "/etc/gputide/gputide.conf\n"

    root = lab.scratch_folder("root")
    run(source, "dpkg-deb", "--extract", package, root)
    assert "ExecStart=/usr/bin/gputide " in (
        root / "lib/systemd/system/gputide.service").read_text()
    resizes(root / "usr/bin/gputide", root / "etc/gputide/gputide.conf")


def test_from_the_tarball(tarball, resizes):
    prefix = install(unpack(tarball), "installcheck")
    resizes(prefix / "bin/gputide", prefix / "etc/gputide/gputide.conf")


def test_the_tarball_passes_distcheck(tarball):
    source = unpack(tarball)
    run(source, "./configure", "CFLAGS=-O0")
    run(source, "make", JOBS, "distcheck", "DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O0")


def test_from_a_git_url(resizes):
    prefix = install(clone())
    resizes(prefix / "bin/gputide", prefix / "etc/gputide/gputide.conf")
