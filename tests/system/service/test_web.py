"""The port's JSON routes, its token and its TLS."""

import contextlib
import gzip
import http.client
import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import lab
import pytest
from losses import settings

TOKEN = "0123456789abcdef0123456789abcdef"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def get(port, path, headers=None, trusted=None):
    """Over TLS if there is an authority to trust."""
    client = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    if trusted:
        client = http.client.HTTPSConnection(
            "127.0.0.1", port, timeout=60, context=ssl.create_default_context(cafile=trusted.cert))
    with contextlib.closing(client):
        client.request("GET", path, headers=headers or {})
        reply = client.getresponse()
        return reply.status, reply.read(), reply.headers


def status_of_raw(port, request):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        client.sendall(request)
        return int(client.makefile("rb").readline().split()[1])


def test_the_routes_answer_as_the_commands_do_and_share_their_snapshots(cluster, agent):
    port = lab.free_port()
    cluster.add_nodes(2)
    cluster.create(lab.indexed_job("bert", 1))
    rules = [{"name": "two", "for": "0s", "scale": "2"}]
    agent.start(settings(cluster, policy={"warmup": "0s", "rules": rules},
                         listen=f"127.0.0.1:{port}"))
    lab.wait_for(lambda: agent.json("explain", "bert")["reason"] == "at-target", "the resize")
    job = f"Job/{cluster.namespace}/bert"

    def read(path):
        status, body, headers = get(port, f"/api/v1/{path}")
        assert headers["Content-Type"] == "application/json"
        return status, json.loads(body)

    status, told = read("status")[1], agent.json("status")
    assert status.keys() == told.keys() and status["jobs"] == told["jobs"]
    assert status["jobs"][0]["figures"]["cost"] is None
    assert read("service")[1].keys() == told.keys() - {"jobs"}
    explained, told = read(f"jobs/{job}")[1], agent.json("explain", job)
    assert explained.keys() == told.keys() and explained["rules"] == told["rules"]
    lab.wait_for(lambda: read(f"log?job={job}")[1] == agent.json("log", job), "the log")
    assert read(f"jobs/{job}x") == (
        404, {"error": f'there is no job "{job}x"; did you mean {job}?'})
    assert read("nothing")[0] == 404

    with ThreadPoolExecutor(8) as pool:
        times = list(pool.map(lambda _: read("status")[1]["time"], range(80)))
    assert len(set(times)) < len(times) / 2
    _, packed, headers = get(port, "/api/v1/status", {"Accept-Encoding": "gzip, br"})
    assert headers["Content-Encoding"] == "gzip" and json.loads(gzip.decompress(packed))["jobs"]

    for file in (lab.SOURCE_ROOT / "agent/page").iterdir():
        if file.suffix in (".js", ".css", ".svg", ".html"):
            assert get(port, f"/page/{file.name}")[1] == file.read_bytes()
    policy = get(port, "/")[2]["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy

    for request, wanted in ((b"GET http://a/healthz HTTP/1.1\r\n\r\n", 200),
                            (b"GET /healthz HTTP/1.0\r\n\r\n", 200),
                            (b"GET healthz HTTP/1.1\r\n\r\n", 400),
                            (b"GET /healthz HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", 200),
                            (b"PUT /healthz HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", 405),
                            (b"GET /healthz HTTP/1.1\r\nA: ".ljust(8188, b"x") + b"\r\n\r\n", 200),
                            (b"GET /healthz HTTP/1.1\r\nA: ".ljust(8189, b"x") + b"\r\n\r\n", 431)):
        assert status_of_raw(port, request) == wanted, request[:60]


def test_a_token_and_a_certificate_guard_the_port_and_are_renewed_by_a_reload(cluster, agent):
    port, old, new = lab.free_port(), lab.authority(), lab.Authority()

    def install(cert, key):
        agent.write("tls.crt", cert.loopback.cert.read_bytes())
        agent.write("tls.key", key.loopback.key.read_bytes())

    install(old, old)
    agent.write("token", f"{TOKEN}\n")
    agent.start(settings(cluster, listen=f"127.0.0.1:{port}", web={
        "token_file": "token", "cert_file": "tls.crt", "key_file": "tls.key"}))
    assert f"https://127.0.0.1:{port}/" in agent.cli("status").stdout
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        get(port, "/healthz")
    for path in ("/healthz", "/readyz", "/"):
        assert get(port, path, trusted=old)[0] == 200
    cookie = {"Cookie": get(port, "/login", BEARER, old)[2]["Set-Cookie"].split(";")[0]}
    for path in ("/metrics", "/report", "/api/v1/status", "/api/v1/service", "/api/v1/log",
                 "/api/v1/jobs/Job/a/b"):
        assert get(port, path, trusted=old)[0] == 401
        assert get(port, f"{path}?token={TOKEN}", {"Authorization": "Bearer no"}, old)[0] == 401
        assert {get(port, path, how, old)[0] for how in (BEARER, cookie)} in ({200}, {404})

    install(new, old)
    assert "the key is not that of the certificate" in agent.cli("reload", status=2).stderr
    assert get(port, "/metrics", cookie, old)[0] == 200
    install(new, new)
    agent.write("token", TOKEN[::-1])
    with socket.create_connection(("127.0.0.1", port)):
        agent.cli("reload")
    assert [get(port, "/metrics", how, new)[0] for how in (
        cookie, BEARER, {"Authorization": f"Bearer {TOKEN[::-1]}"})] == [401, 401, 200]
    assert TOKEN not in agent.log() and "PRIVATE" not in agent.log()
