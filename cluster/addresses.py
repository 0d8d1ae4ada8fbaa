"""Reading --listen-address."""

import socket
from ipaddress import ip_address
from typing import NamedTuple

from lahar.domain.errors import LaharError


class HostAndPort(NamedTuple):
    host: str
    port: int

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def read_address(text: str) -> HostAndPort:
    """HOST:PORT. Without a host it is loopback, and port 0 is any free one."""
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise LaharError(f"--listen-address takes HOST:PORT, such as 127.0.0.1:8080, not {text!r}.")
    return HostAndPort(host.strip("[]") or "127.0.0.1", int(port))


def is_loopback(host: str) -> bool:
    """No name but localhost is looked up, since whoever owns a name can point it anywhere."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
