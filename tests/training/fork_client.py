#!/usr/bin/python3 -IS
"""Stands in for `python [-u] SCRIPT...`: a fork server in $FORK_SERVERS runs the script.

Signals go on to the script, and its exit status comes back. Like a container's process, it does
not outlive its parent.
"""

import json
import os
import select
import signal
import socket
import sys

parent = os.pidfd_open(os.getppid())
lifeline, _ = os.pipe()
request = {"argv": sys.argv[2 if sys.argv[1] == "-u" else 1:], "env": dict(os.environ)}
server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
server.connect(os.path.join(os.environ["FORK_SERVERS"],
                            "worker" if "RANK" in os.environ else "agent"))
socket.send_fds(server, [json.dumps(request).encode()], [1, lifeline])
script = int(server.recv(16))


def pass_on(number, _):
    try:
        os.kill(script, number)
    except ProcessLookupError:
        pass


signal.signal(signal.SIGTERM, pass_on)
if server not in select.select([server, parent], [], [])[0]:
    sys.exit(1)
status = int(server.recv(16))
sys.exit(status if status >= 0 else 128 - status)
