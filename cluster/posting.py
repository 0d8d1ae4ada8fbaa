"""A POST on a connection that urllib3 has already opened. Its own request costs more than the rest of a bind."""

import re
from collections.abc import Iterable
from typing import Any

import httptools

_PLAIN_PATH = re.compile(r"[\w/.:?=-]+", re.ASCII)
_PLAIN_HEADER = re.compile(r"[\w%.-]+: [ -~]*", re.ASCII)


class PostResponse:
    """As much of urllib3's response as a call reads. The `on_` methods are the parser's."""

    def __init__(self) -> None:
        self.status, self.data = 0, b""
        self.headers: dict[str, str] = {}
        self.is_kept_alive = False
        self._parser: Any = httptools.HttpResponseParser(self)

    def read(self, socket: Any) -> None:
        try:
            while self.status < 200:
                if not (data := socket.recv(1 << 14)):
                    raise ConnectionResetError("the connection was closed without an answer")
                self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise ConnectionError("the answer is not HTTP") from None
        finally:
            del self._parser

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self.headers["Retry-After"] = value.decode("latin-1")

    def on_body(self, body: bytes) -> None:
        self.data += body

    def on_message_complete(self) -> None:
        self.status, self.is_kept_alive = self._parser.get_status_code(), self._parser.should_keep_alive()


class Poster:
    def __init__(self, pool: Any, headers: Iterable[tuple[str, str]]) -> None:
        lines = [f"{name}: {value}" for name, value in headers]
        self._pool, self._headers = pool, "\r\n".join(lines)
        self._is_usable = pool.proxy is None and all(map(_PLAIN_HEADER.fullmatch, lines))

    def post(self, path: str, body: bytes, seconds: float) -> PostResponse | None:
        """None, with nothing sent, where urllib3 has work to do: connecting, proxying, escaping or refusing."""
        if not (self._is_usable and _PLAIN_PATH.fullmatch(path)):
            return None
        connection, answer = self._pool._get_conn(), PostResponse()
        try:
            if (socket := connection.sock) is None:
                return None
            if socket.gettimeout() != seconds:
                socket.settimeout(seconds)
            head = f"POST {path} HTTP/1.1\r\n{self._headers}\r\nContent-Length: {len(body)}\r\n\r\n"
            socket.sendall(head.encode() + body)
            answer.read(socket)
            return answer
        finally:
            if not answer.is_kept_alive:
                connection.close()
            self._pool._put_conn(connection)
