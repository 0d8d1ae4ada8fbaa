"""The part of a kubelet that the API server asks for a pod's log, on loopback."""

import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.cluster.rig.objects import node


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Sends everything and hangs up, as a kubelet does when a container restarts."""
        self.server.requests += 1
        self.send_response(200)
        self.end_headers()
        self.wfile.write("".join(self.server.lines).encode())

    def log_message(self, *_):
        pass


class PodLogs(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.lines, self.requests = [], 0

    def write(self, file, message):
        at = datetime.now(UTC)
        self.lines.append(f"{at:%Y-%m-%dT%H:%M:%S.%f}000Z I{at:%m%d %H:%M:%S.%f}       1 {file}:1] {message}\n")


@contextmanager
def node_with_logs(plane, name):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(plane.folder / "certs" / "apiserver.crt", plane.folder / "certs" / "apiserver.key")
    with PodLogs() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        manifest = node(name, cpu=8)
        manifest["status"]["addresses"] = [{"type": "InternalIP", "address": "127.0.0.1"}]
        manifest["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": server.server_address[1]}}
        plane.create(manifest)
        try:
            yield server
        finally:
            server.shutdown()
