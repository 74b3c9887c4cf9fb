"""Clients. Each function returns traffic to be sent later, which says whether its client got an answer."""

import itertools
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import messages
from .cluster import SERVICE, WEB
from .servers import NAME, WEB_PORT
from .system import STATE, fork, inside, join, run

Traffic = Callable[[], bool]
identifiers = itertools.count(1)
patience_of_queries = [1.5]


@contextmanager
def impatient(wanted: bool) -> Iterator[None]:
    """Saves the wait for an answer that is not expected. One that came late would still show in the trace."""
    patience_of_queries.append(0.25 if wanted else patience_of_queries[-1])
    try:
        yield
    finally:
        patience_of_queries.pop()


def open_socket(netns: str, address: str, kind: socket.SocketKind, patience: float) -> socket.socket:
    with inside(netns):
        client = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    client.settimeout(patience)
    return client


def attempt(work: Callable[[], object]) -> Traffic:
    def send() -> bool:
        try:
            work()
        except OSError:
            return False
        return True
    return send


def dig(netns: str = "client", server: str = SERVICE, name: str = NAME, options: str = "") -> Traffic:
    command = f"dig +time=2 +tries=1 +nocookie {options} @{server} {name}"
    return lambda: "status: NOERROR" in run(netns, command, check=False)


def getaddrinfo(netns: str = "client", name: str = NAME) -> Traffic:
    """The C library's resolver, which asks for A and AAAA at once from one socket."""
    return lambda: bool(run(None, f"ip netns exec {netns} getent ahosts {name}.", check=False))


def query(netns: str = "client", server: str = SERVICE, name: str = NAME, patience: float | None = None, port: int = 53,
          connect: bool = True, source_port: int = 0) -> Traffic:
    """One datagram, without the cost of starting dig."""
    def work() -> None:
        with open_socket(netns, server, socket.SOCK_DGRAM, patience or patience_of_queries[-1]) as client:
            client.bind(("", source_port))
            if connect:
                client.connect((server, port))
            client.sendto(messages.question(name, next(identifiers) % 65536), (server, port))
            if client.recv(4096)[3] & 0xF not in (0, 3):
                raise OSError("the server failed")
    return attempt(work)


def tcp_queries(names: list[str], server: str = SERVICE, piece: int = 65536, patience: float = 2.5,
                netns: str = "client") -> Traffic:
    """All the queries on one connection before any answer is read, in segments of `piece` bytes."""
    def work() -> None:
        data = b"".join(messages.framed(messages.question(name, next(identifiers) % 65536)) for name in names)
        with open_socket(netns, server, socket.SOCK_STREAM, patience) as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.connect((server, 53))
            for start in range(0, len(data), piece):
                client.sendall(data[start:][:piece])
                time.sleep(0.01)
            for _ in names:
                messages.read_framed(client)
    return attempt(work)


def probe(address: str = WEB.address, port: int = WEB_PORT, path: str | None = "/healthz", process: str = "kubelet",
          agent: str = "kube-probe/1.34", patience: float = 1.5) -> Traffic:
    """What a kubelet sends, from a process with its name. Without a path it is a TCP probe."""
    def work() -> None:
        with open_socket("node1", address, socket.SOCK_STREAM, patience) as client:
            client.connect((address, port))
            if path is not None:
                client.sendall(f"GET {path} HTTP/1.1\r\nHost: pod\r\nUser-Agent: {agent}\r\n\r\n".encode())
                if not client.recv(4096).startswith(b"HTTP/1.1 2"):
                    raise OSError("unhealthy")

    def send() -> bool:
        result = STATE / "probe.result"
        join(fork(process, None, lambda: result.write_text("passed" if attempt(work)() else "")))
        return bool(result.read_text())
    return send


def in_turn(*steps: Traffic) -> Traffic:
    return lambda: all([step() for step in steps])
