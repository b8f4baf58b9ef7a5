"""The lab's fixtures. See tests/README.md."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any, Callable, Generator, Iterator

import pytest

from lab import (Agent, Cluster, ControlPlane, Exporter, FaultProxy, Prometheus, StubServer,
                 WebhookReceiver)

AGENTS = pytest.StashKey[list[Agent]]()


@pytest.fixture(scope="session")
def control_plane() -> Iterator[ControlPlane]:
    with contextlib.closing(ControlPlane()) as plane:
        yield plane


@pytest.fixture(scope="session")
def shared_prometheus() -> Iterator[Prometheus]:
    with contextlib.closing(Prometheus()) as server:
        yield server


@pytest.fixture
def cluster(control_plane: ControlPlane) -> Iterator[Cluster]:
    with contextlib.closing(Cluster(control_plane)) as share:
        yield share


@pytest.fixture
def prometheus(shared_prometheus: Prometheus,
               request: pytest.FixtureRequest) -> Iterator[Prometheus]:
    follow_cluster(shared_prometheus.exporter, request)
    if not shared_prometheus.scraping:
        shared_prometheus.wait_scraped()
    yield shared_prometheus
    shared_prometheus.exporter.reset()


@pytest.fixture
def exporter(request: pytest.FixtureRequest) -> Iterator[Exporter]:
    """The one that Prometheus scrapes if the test uses both, else one of its own."""
    if "prometheus" in request.fixturenames:
        yield request.getfixturevalue("prometheus").exporter
        return
    with Exporter() as server:
        follow_cluster(server, request)
        yield server


def follow_cluster(server: Exporter, request: pytest.FixtureRequest) -> None:
    if "cluster" in request.fixturenames:
        share = request.getfixturevalue("cluster")
        server.reset(share.namespace, share.kubelet.pods)


@pytest.fixture
def proxy(cluster: Cluster) -> Iterator[FaultProxy]:
    with FaultProxy(cluster) as server:
        yield server


@pytest.fixture
def webhook() -> Iterator[WebhookReceiver]:
    with WebhookReceiver() as server:
        yield server


@pytest.fixture
def stub() -> Iterator[Callable[..., StubServer]]:
    """Takes StubServer's arguments."""
    with contextlib.ExitStack() as servers:
        yield lambda *arguments, **options: servers.enter_context(StubServer(*arguments, **options))


@pytest.fixture
def make_agent(request: pytest.FixtureRequest) -> Iterator[Callable[..., Agent]]:
    # Asking for the peers first makes them outlive the agents.
    for peer in ("cluster", "proxy", "prometheus", "exporter", "webhook", "stub"):
        if peer in request.fixturenames:
            request.getfixturevalue(peer)
    agents = request.node.stash.setdefault(AGENTS, [])
    with contextlib.ExitStack() as cleanup:
        def make(program: str = "") -> Agent:
            agents.append(cleanup.enter_context(contextlib.closing(Agent(program))))
            return agents[-1]

        yield make


@pytest.fixture
def agent(make_agent: Callable[..., Agent]) -> Agent:
    return make_agent()


def forbid_skip_under_ci(report: pytest.TestReport | pytest.CollectReport) -> None:
    """A missing program must not turn CI green. Only the optional data may be absent."""
    if not report.skipped or hasattr(report, "wasxfail") or not os.environ.get("CI"):
        return
    reason = str(report.longrepr)
    if "GPUTIDE_TEST_DATA" in reason and not os.environ.get("GPUTIDE_TEST_DATA"):
        return
    report.outcome = "failed"
    report.longrepr = f"skipped, which is a failure when CI is set: {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report() -> Generator[None, Any, None]:
    forbid_skip_under_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    forbid_skip_under_ci(report)
    if report.failed:
        for each in item.stash.get(AGENTS, []):
            report.sections.append((f"log of the agent in {each.folder}", each.log()[-20000:]))


def describe_skips(reasons: list[str]) -> str:
    programs = sorted({name for reason in reasons
                       for name in re.findall(r"(\S+) is not installed", reason)})
    fixes = []
    if programs:
        fixes.append(f"they need {', '.join(programs)} and more from conda-forge, "
                     "so install micromamba and run this again")
    if any("GPUTIDE_TEST_DATA" in reason for reason in reasons):
        fixes.append("for the optional data, see GPUTIDE_TEST_DATA in tests/README.md")
    if any("is not installed" not in reason and "GPUTIDE_TEST_DATA" not in reason
           for reason in reasons):
        fixes.append("some need network and PID namespaces, which root can make")
    return f"Skipped {len(reasons)} system tests: {'; '.join(fixes)}."


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Leaves autotools/test its last line."""
    reasons = [str(report.longrepr) for report in terminalreporter.stats.get("skipped", [])]
    if reasons and os.environ.get("GPUTIDE_SKIPPED"):
        Path(os.environ["GPUTIDE_SKIPPED"]).write_text(describe_skips(reasons) + "\n")
