"""A kubelet's exec endpoint, at which every command succeeds without running or printing."""

import socket
import socketserver
import ssl
import struct
import threading
import zlib

import lab

_SYN_STREAM, _SYN_REPLY, _PING, _GO_AWAY = 1, 2, 6, 7
_CONTROL, _FIN = 0x80030000, 1


def serve_nodes(cluster: lab.Cluster, port: int) -> None:
    """Makes the server at this port the kubelet of every node that exists."""
    for node in cluster.list("Node"):
        cluster.patch_status("Node", node["metadata"]["name"], {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}})


def _frame(word: int, flags: int, payload: bytes = b"") -> bytes:
    return struct.pack("!II", word, flags << 24 | len(payload)) + payload


class _Session(socketserver.StreamRequestHandler):
    """Speaks enough SPDY/3.1 to accept each stream and end it. An empty error stream is success."""

    def handle(self) -> None:
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n"
                         b"Upgrade: SPDY/3.1\r\n"
                         b"X-Stream-Protocol-Version: v4.channel.k8s.io\r\n\r\n")
        headers = zlib.compressobj()
        while len(head := self.rfile.read(8)) == 8:
            word, length = struct.unpack("!II", head)
            payload = self.rfile.read(length & 0xFFFFFF)
            if word == _CONTROL | _SYN_STREAM:
                none = headers.compress(bytes(4)) + headers.flush(zlib.Z_SYNC_FLUSH)
                self.wfile.write(_frame(_CONTROL | _SYN_REPLY, 0, payload[:4] + none)
                                 + _frame(int.from_bytes(payload[:4], "big"), _FIN))
            elif word == _CONTROL | _PING:
                self.wfile.write(head + payload)
            elif word == _CONTROL | _GO_AWAY:
                return


class ExecServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Session)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(lab.authority().loopback.cert, lab.authority().loopback.key)
        self.socket: socket.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def serve(self, cluster: lab.Cluster) -> None:
        serve_nodes(cluster, self.server_address[1])

    def close(self) -> None:
        self.shutdown()
        self.server_close()
