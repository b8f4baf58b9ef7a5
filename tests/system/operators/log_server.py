"""A kubelet's log endpoint, to which the real API server passes pods/log."""

import time
from collections import defaultdict
from datetime import datetime, timezone
from typing import Callable, Iterable

import lab
from lab.stub import Request, StubServer

from .exec_server import serve_nodes

Entry = tuple[float, bytes]  # without a line end, it is part of a line
LONGEST_ENTRY = 16384


def as_served(entries: Iterable[Entry], query: dict[str, str]) -> bytes:
    """As in the kubelet: the tail comes first, and only the start of a line has a timestamp."""
    since = time.time() - float(query.get("sinceSeconds", "inf"))
    parts, is_new_line = [], True
    for printed, text in list(entries)[-int(query.get("tailLines", 0)):]:
        if printed >= since:
            if is_new_line and query.get("timestamps") == "true":
                stamp = datetime.fromtimestamp(printed, timezone.utc)
                parts.append(stamp.strftime("%Y-%m-%dT%H:%M:%S.%f000Z ").encode())
            parts.append(text)
        is_new_line = text.endswith(b"\n")
    return b"".join(parts)[:int(query.get("limitBytes", 1 << 40))]


class LogServer(StubServer):
    def __init__(self, cluster: lab.Cluster):
        """For the nodes that exist."""
        super().__init__(self._answer, tls=True, record=False)
        self.entries: dict[tuple[str, str], list[Entry]] = defaultdict(list)  # by pod and container
        self.special: Callable[[str, Request], lab.Reply | None] = lambda pod, request: None
        self.reads = 0
        self._held: dict[tuple[str, str], bytes] = defaultdict(bytes)
        serve_nodes(cluster, self.port)

    def write(self, pod: str, text: bytes, container: str = "worker",
              held_as: str | None = None) -> None:
        """With `held_as`, a stream's name, it waits for a line end or 16 KiB, as in containerd."""
        rest = self._held.pop((pod, held_as or ""), b"") + text
        while rest:
            size = min(rest.find(b"\n") + 1 or len(rest), LONGEST_ENTRY)
            if held_as and size < LONGEST_ENTRY and not rest[:size].endswith(b"\n"):
                self._held[pod, held_as] = rest
                return
            self.entries[pod, container].append((time.time(), rest[:size]))
            rest = rest[size:]

    def _answer(self, request: Request) -> lab.Reply:
        _, route, _, pod, container = request.path.split("/")
        assert route == "containerLogs"
        self.reads += 1
        return self.special(pod, request) or lab.Reply(
            as_served(self.entries[pod, container], request.query))
