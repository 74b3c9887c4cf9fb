"""Usage: python3 -m tests.lab.sandboxed SERVER NAME

What a gVisor pod runs, since dnsmasq cannot there. It gives every query an empty answer, and asks for each line of its input.
"""

import socket
import sys
import threading

from . import messages


def empty_answer(query: bytes) -> bytes:
    return query[:2] + b"\x81\x80" + query[4:]


def serve_udp(server: socket.socket) -> None:
    while True:
        query, client = server.recvfrom(512)
        server.sendto(empty_answer(query), client)


def serve_tcp(server: socket.socket) -> None:
    while True:
        with server.accept()[0] as client:
            client.sendall(messages.framed(empty_answer(messages.read_framed(client))))


def ask(transport: str, query: bytes) -> None:
    with socket.socket(type=socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM) as client:
        client.settimeout(5)
        client.connect((sys.argv[1], 53))
        client.sendall(query if transport == "udp" else messages.framed(query))
        client.recv(4096)


datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("", 53))
for serve, listener in ((serve_udp, datagrams), (serve_tcp, socket.create_server(("", 53)))):
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
print("listening", flush=True)
for ident, line in enumerate(sys.stdin):
    ask(line.strip(), messages.question(sys.argv[2], ident))
    print("answered", flush=True)
