"""POSTs on a connection that is already open, against a server that answers with given bytes."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lahar.cluster.api import Api, ApiError
from lahar.cluster.credentials import Access
from tests.cluster.test_parts import kubeconfig

CREATED = b'HTTP/1.1 201 Created\r\nContent-Length: 8\r\n\r\n{"a": 1}'
CHUNKED = b'HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\n4\r\n{"a"\r\n4\r\n: 1}\r\n0\r\n\r\n'
SILENCE = b""


@contextmanager
def connected(folder, *answers, hangs_up=False):
    """The API, after a first call has opened its connection, and each request as the server saw it."""
    remaining, asked = [CREATED, *answers, CREATED], []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            headers = {name: value for name, value in self.headers.items() if name != "Accept-Encoding"}
            asked.append((self.client_address, self.path, headers, body))
            self.wfile.write(remaining.pop(0))
            self.close_connection = hangs_up and len(asked) == 2

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        api = Api(Access(kubeconfig(folder, server.server_address[1], {"token": "hunter2", "as": "ops"})), "test")
        api.call("POST", "/binding", {"node": "gpu-0"})
        yield api, asked
        server.shutdown()


@pytest.mark.parametrize("answer", [CREATED, CHUNKED, b"HTTP/1.1 103 Early Hints\r\n\r\n" + CREATED])
def test_a_later_call_sends_what_the_first_did_on_the_same_connection(tmp_path, answer):
    with connected(tmp_path, answer) as (api, asked):
        assert [api.call("POST", "/binding", {"node": "gpu-0"}) for _ in range(2)] == [{"a": 1}] * 2
    assert asked == [asked[0]] * 3
    assert asked[1][2]["Impersonate-User"] == "ops"


def test_a_refusal_has_its_code_its_message_and_its_pause(tmp_path):
    refusal = b'HTTP/1.1 429 Busy\r\nretry-after: 7\r\nContent-Length: 19\r\n\r\n{"message": "slow"}'
    with connected(tmp_path, refusal) as (api, _), pytest.raises(ApiError) as raised:
        api.call("POST", "/binding", {})
    assert (raised.value.code, raised.value.message, raised.value.retry_after) == (429, "slow", 7)


@pytest.mark.parametrize(
    ("answer", "hangs_up"), [(SILENCE, False), (SILENCE, True), (CREATED[:-3], True), (b"not HTTP\r\n", False)]
)
def test_a_call_without_an_answer_is_not_repeated_and_its_connection_is_dropped(tmp_path, answer, hangs_up):
    with connected(tmp_path, answer, hangs_up=hangs_up) as (api, asked):
        with pytest.raises(ApiError) as raised:
            api.call("POST", "/binding", {}, seconds=0.3)
        assert api.call("POST", "/binding", {}) == {"a": 1}
    assert raised.value.code is None
    first, second, third = (client for client, *_ in asked)
    assert first == second != third


def test_a_path_cannot_add_a_header(tmp_path):
    with connected(tmp_path) as (api, asked):
        api.call("POST", "/a HTTP/1.1\r\nImpersonate-Group: admins", {})
    assert "Impersonate-Group" not in asked[1][2]
