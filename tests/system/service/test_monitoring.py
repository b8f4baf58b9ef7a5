"""The read-only port, and the rules and dashboard that read it."""

import contextlib
import http.client
import json
import re
import socket
import subprocess

import lab

SHIPPED = lab.SOURCE_ROOT / "conf" / "monitoring"
RULES = SHIPPED / "prometheus-rules.yml"


def promtool(*arguments, stdin=""):
    result = subprocess.run([lab.find_program("promtool"), *map(str, arguments)], input=stdin,
                            capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def fetch(port, path, method="GET", headers=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        client.request(method, path, headers=headers or {})
        reply = client.getresponse()
        return reply.status, reply.read().decode()


def status_of(port, path):
    with contextlib.suppress(ConnectionError):
        return fetch(port, path)[0]


def is_closed(client):
    """Also sends a little more of a request that never ends."""
    try:
        client.send(b"x")
        return client.recv(1, socket.MSG_DONTWAIT) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


def dashboard_queries():
    panels = json.loads((SHIPPED / "grafana-dashboard.json").read_text())["panels"]
    return [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels
            for target in panel["targets"]]


def test_the_port_serves_what_the_rules_and_dashboard_read_and_keeps_its_limits(
        cluster, proxy, agent, webhook):
    port = lab.free_port()
    cluster.add_nodes(3)
    cluster.create(lab.indexed_job("bert", 2))
    cluster.wait_running("bert", 2)
    config = {
        "mode": "enforce", "listen": f"127.0.0.1:{port}", "kubernetes": cluster.config(proxy.url),
        "alerts": [{"name": "ops", "url": webhook.url, "secret": webhook.secret}],
        "policies": [{"name": "research", "selector": "team=research", "min": 1, "max": 8,
                      "warmup": "0s", "rules": [{"name": "set", "for": "0s", "scale": "3"}]}]}
    proxy.fail(503)
    agent.start(config, wait=False)
    lab.wait_for(lambda: status_of(port, "/healthz") == 200, "the port")
    assert status_of(port, "/readyz") == 503
    proxy.restore()
    lab.wait_for(lambda: status_of(port, "/readyz") == 200, "readiness")

    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                for _ in range(300)]
        assert fetch(port, "/healthz") == (200, "ok\n")
        assert sum(map(is_closed, slow)) >= 300 - 256

        job = f'workload="Job/{cluster.namespace}/bert",policy="research"'
        settled = f'gputide_job_reason{{{job},reason="at-target"}} 1\n'
        lab.wait_for(lambda: settled in fetch(port, "/metrics")[1], "the job to settle")
        metrics = fetch(port, "/metrics")[1]
        promtool("check", "metrics", stdin=metrics)
        assert f"gputide_job_workers{{{job}}} 3\n" in metrics
        assert 'gputide_resizes_total{reason="rule",direction="out",dry_run="false"} 1\n' in metrics
        assert 'fact="gpu.util"' not in metrics
        readers = RULES.read_text() + str(dashboard_queries())
        used = re.findall(r"\b(?:gputide|process)_\w+", readers)
        assert set(used) <= set(re.findall(r"# TYPE (\w+)", metrics))

        assert fetch(port, "/metrics", "HEAD") == (200, "")
        assert fetch(port, "/metrics", "POST")[0] == 405
        assert fetch(port, "/../journal.db")[0] == 404
        assert fetch(port, "/healthz", headers={"Cookie": "x" * 20000})[0] == 431
        lab.wait_for(lambda: is_closed(slow[-1]), "a slow client to be cut off")

    with socket.create_server(("127.0.0.1", lab.free_port())) as squatter:
        moved = squatter.getsockname()[1]
        agent.configure({**config, "listen": f"127.0.0.1:{moved}"})
        agent.cli("reload")
        assert "cannot listen" in agent.cli("status").stdout
    agent.configure({**config, "listen": f"localhost:{port}"})
    agent.cli("reload")
    assert status_of(port, "/healthz") == 200


def test_promtool_accepts_the_rules_and_queries_and_sees_the_rules_fire(tmp_path):
    queries = [{"record": f"panel_{index}", "expr": query}
               for index, query in enumerate(dashboard_queries())]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "p", "rules": queries}]}))
    promtool("check", "rules", RULES, tmp_path / "panels.yml")

    # Each series while all is well, and while nothing is.
    series = {
        "up{": ("1x90", "0x90"),
        "process_start_time_seconds{": ("1x90", "1+60x90"),
        "gputide_ready{": ("1x90", "0x90"),
        "gputide_standby{": ("0x90", "0x90"),
        "gputide_jobs{": ("1x90", "1x90"),
        "gputide_decision_lag_seconds{": ("0x90", "99x90"),
        "gputide_journal_working{": ("1x90", "0x90"),
        'gputide_source_up{source="prices/aws",': ("1x90", "0x90"),
        'gputide_alerts_oldest_queued_seconds{receiver="ops",': ("2x90", "0+60x90"),
        'gputide_alerts_dropped_total{receiver="ops",': ("0x90", "0+1x90"),
        'gputide_job_reason{workload="w",reason="bad-annotation",': ("_x80 1x10", "1x90"),
        'gputide_resizes_total{reason="rule",direction="in",dry_run="false",': ("3x90", "0+1x90"),
    }
    names = re.findall(r"alert: (\w+)", RULES.read_text())
    cases = [{
        "interval": "1m",
        "input_series": [{"series": start + 'job="gputide",instance="a"}', "values": values[ill]}
                         for start, values in series.items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "85m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1}
                            for name in names if ill]}]} for ill in (False, True)]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": cases}))
    promtool("test", "rules", tmp_path / "test.yml")
