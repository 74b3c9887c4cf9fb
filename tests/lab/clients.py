"""Clients with habits that resolvers have and that dig lacks. Each says whether it got all that it waited for."""

import socket
import struct
import time

from . import messages
from .servers import NAME
from .traffic import Traffic, attempt, identifiers, open_socket


def from_one_socket(servers: list[str], answers: int, name: str = NAME, netns: str = "client", patience: float = 1.5) -> Traffic:
    """The same query to each server at once, as musl sends it."""
    def work() -> None:
        message = messages.question(name, next(identifiers) % 65536)
        with open_socket(netns, servers[0], socket.SOCK_DGRAM, patience) as client:
            for server in servers:
                client.sendto(message, (server, 53))
            for _ in range(answers):
                client.recv(4096)
    return attempt(work)


def from_one_port(servers: list[str]) -> Traffic:
    """A connection to each server from the same port, as the kernel may choose on a busy client."""
    def work() -> None:
        port = 25000 + next(identifiers) % 1000
        clients = [open_socket("client", server, socket.SOCK_STREAM, 2.5) for server in servers]
        for client, server in zip(clients, servers):
            client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            client.bind(("", port))
            client.connect((server, 53))
        for client in clients:
            with client:
                client.sendall(messages.framed(messages.question(NAME, next(identifiers) % 65536)))
                messages.read_framed(client)
    return attempt(work)


def hanging_up(server: str, names: list[str], answers: int, reset: bool = False, after: float = 0,
               netns: str = "client", half: bool = False) -> Traffic:
    """Sends the queries over TCP, reads only some answers, and closes. With `half` it sends its FIN before it reads."""
    def work() -> None:
        with open_socket(netns, server, socket.SOCK_STREAM, 2.5) as client:
            client.connect((server, 53))
            client.sendall(b"".join(messages.framed(messages.question(name, next(identifiers) % 65536)) for name in names))
            if half:
                client.shutdown(socket.SHUT_WR)
            for _ in range(answers):
                messages.read_framed(client)
            time.sleep(after)
            if reset:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return attempt(work)
