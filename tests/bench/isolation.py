"""Keeps a benchmark on loopback."""

import os
import subprocess
import sys


def isolate() -> None:
    """Runs again in a network with only loopback, where the kernel allows it."""
    if os.environ.get("GPUTIDE_BENCH_ISOLATED"):
        return
    os.environ.update(GPUTIDE_BENCH_ISOLATED="1", PATH=os.environ["PATH"] + ":/usr/sbin:/sbin")
    for options in (["--net"], ["--map-root-user", "--net"]):
        start = ["unshare", *options, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if subprocess.run([*start, "true"], stderr=subprocess.DEVNULL).returncode == 0:
            os.execvp("unshare", [*start, sys.executable, *sys.argv])
