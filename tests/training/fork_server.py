"""Usage: fork_server.py SOCKET DELAY MODULE...

Runs Python scripts for fork_client.py, each in a process forked from one that has imported the
modules. A script thus starts after a fixed delay, not after seconds of CPU time that many jobs
would have to share.
"""

import contextlib
import fcntl
import gc
import importlib
import inspect
import json
import os
import runpy
import selectors
import signal
import socket
import sys
import time
import traceback


def run(request, delay, output, lifeline):
    """In the child. Returns the script's exit status."""
    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)
    # The client cannot pass SIGKILL on, so the kernel does when the client's end of a pipe closes.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = request["argv"]
    time.sleep(delay)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def serve(listener, delay):
    events = selectors.DefaultSelector()
    events.register(listener, selectors.EVENT_READ)
    while True:
        for key, _ in events.select():
            if key.data:
                pid, client = key.data
                events.unregister(key.fd)
                os.close(key.fd)
                reply(client, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                client.close()
                continue
            client, _ = listener.accept()
            request, files, *_ = socket.recv_fds(client, 1 << 16, 2)
            if not request:
                continue
            ended, alive = os.pipe()
            if not (pid := os.fork()):
                status = 1
                try:
                    status = run(json.loads(request), delay, *files)
                    sys.stdout.flush()
                finally:
                    os._exit(status)
            for file in (*files, alive):
                os.close(file)
            reply(client, pid)
            events.register(ended, selectors.EVENT_READ, (pid, client))


def reply(client, number):
    with contextlib.suppress(OSError):  # the client was killed
        client.send(b"%d" % number)


def main():
    address, delay, *modules = sys.argv[1:]
    for name in modules:
        importlib.import_module(name)
    inspect.stack()  # torchrun calls it often, and the first call visits every module
    gc.freeze()  # or each child's collector would copy every page
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(address)
    listener.listen()
    serve(listener, float(delay))


if __name__ == "__main__":
    main()
