"""dnsmasq, and two servers whose misbehaviour can be switched on: an upstream resolver and a web pod."""

import os
import select
import signal
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import messages
from .system import STATE, fork, inside, kill, wait_for

NAME = "web.shop.svc.cluster.local"
BIG_NAME = "big.cluster.local"
OUTSIDE_NAME = "www.example.test"
UPSTREAM = "198.51.100.53"
WILDCARD = "203.0.113.80"
WEB_PORT = 8080
SLOW_SECONDS = 1.2
LARGE_ANSWER = 1400


def mode_file(server: str) -> Path:
    return STATE / f"{server}.mode"


def mode_of(server: str) -> str:
    return mode_file(server).read_text() if mode_file(server).exists() else ""


class Dnsmasq:
    running: dict[str, "Dnsmasq"] = {}

    def __init__(self, netns: str, port: int = 53, upstream: str = UPSTREAM, addresses: tuple[str, ...] = ()) -> None:
        self.netns, self.port, self.upstream, self.addresses = netns, port, upstream, addresses
        self.start()

    def start(self) -> None:
        big_records = [f"--txt-record={BIG_NAME},{letter * 250}" for letter in "abcdefghijkl"]
        binding = ["--bind-interfaces", f"--listen-address={','.join(self.addresses)}"] if self.addresses else []
        with inside(self.netns):
            self.process = subprocess.Popen(
                ["dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--pid-file=",
                 "--user=root", "--log-facility=/dev/null", "--cache-size=0", "--edns-packet-max=4096",
                 f"--port={self.port}", "--local=/cluster.local/", f"--server=/example.test/{self.upstream}",
                 "--local=/example.com/", "--host-record=kubernetes.default.svc.cluster.local,10.96.0.1",
                 f"--host-record={NAME},10.96.7.7,fd00:96::7", *big_records, *binding], start_new_session=True)
        table, no_peer = ("tcp", "0" * 8) if self.addresses else ("tcp6", "0" * 32)
        sockets = Path(f"/proc/{self.process.pid}/net/{table}")
        bound = [socket.inet_aton(each)[::-1].hex().upper() for each in self.addresses] or [no_peer]
        wait_for(lambda: all(f"{each}:{self.port:04X} {no_peer}:0000 0A" in sockets.read_text() for each in bound), "dnsmasq")
        self.running[self.netns] = self

    def signal(self, number: signal.Signals) -> None:
        self.process.send_signal(number)

    def stop(self) -> None:
        # Its children, which serve TCP, hold the sockets too.
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def serve_streams(listener: socket.socket, talk: Callable[[socket.socket], None]) -> None:
    def talk_and_close(stream: socket.socket) -> None:
        with stream, suppress(OSError):
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            talk(stream)

    while True:
        threading.Thread(target=talk_and_close, args=(listener.accept()[0],)).start()


def upstream_answer(query: bytes) -> bytes | None:
    mode = mode_of("upstream")
    if mode in ("slow", "unhurried"):
        time.sleep(SLOW_SECONDS if mode == "slow" else 0.2)
    if mode == "silent":
        return None
    if mode in ("wildcard", "nxdomain"):
        return messages.address_answer(query, WILDCARD) if mode == "wildcard" else messages.empty_answer(query, messages.NXDOMAIN)
    answer = messages.empty_answer(query, messages.SERVFAIL if mode == "servfail" else 0)
    return answer.ljust(LARGE_ANSWER, b"\0") if mode == "large" else answer


def talk_dns(stream: socket.socket) -> None:
    while True:
        if answer := upstream_answer(messages.read_framed(stream)):
            # In two segments, with the cut inside the header.
            stream.sendall(messages.framed(answer)[:5])
            time.sleep(0.02)
            stream.sendall(messages.framed(answer)[5:])


def talk_http(stream: socket.socket) -> None:
    mode = mode_of("web")
    if not stream.recv(4096):
        return
    if mode == "reset":
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    elif mode == "silent":
        stream.recv(1)
    else:
        time.sleep(SLOW_SECONDS if mode == "slow" else 0)
        stream.sendall(f"HTTP/1.1 {mode if mode.isdigit() else 200} Status\r\nContent-Length: 2\r\n\r\nok".encode())


Serve = Callable[[Callable[[], None]], None]


class Mock:
    running: dict[str, "Mock"] = {}

    def __init__(self, name: str, netns: str, serve: Serve) -> None:
        self.name, self.netns, self.serve = name, netns, serve
        self.start()

    def start(self) -> None:
        ready = STATE / f"{self.name}.ready"
        self.pid = fork(self.name, self.netns, lambda: self.serve(ready.touch))
        wait_for(ready.exists, self.name)
        os.unlink(ready)
        self.running[self.name] = self

    def stop(self) -> None:
        kill(self.pid)


def serve_upstream(ready: Callable[[], None]) -> None:
    threading.Thread(target=serve_streams, args=(socket.create_server((UPSTREAM, 53)), talk_dns)).start()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind((UPSTREAM, 53))
        ready()
        while True:
            query, client = server.recvfrom(4096)
            if answer := upstream_answer(query):
                with suppress(OSError):  # there may be no route back
                    server.sendto(answer, client)


def ask_over_udp(upstream: str, query: bytes) -> bytes:
    with socket.socket(socket.AF_INET6 if ":" in upstream else socket.AF_INET, socket.SOCK_DGRAM) as way:
        way.settimeout(0.7)
        way.sendto(query, (upstream, 53))
        return way.recv(4096)


def ask_over_tcp(upstream: str, query: bytes) -> bytes:
    # create_connection() would first import a codec, which takes long enough here to make the answer slow.
    with socket.socket() as way:
        way.settimeout(5)
        way.connect((upstream, 53))
        way.sendall(messages.framed(query))
        return messages.read_framed(way)


def serve_forwarder(addresses: tuple[str, ...], upstream: str, force_tcp: bool, ready: Callable[[], None]) -> None:
    """Passes every query on, and like kube-dns refuses once too many are open."""
    room = threading.Semaphore(5)

    def answer_to(query: bytes) -> bytes:
        if not room.acquire(blocking=False):
            return messages.empty_answer(query, messages.REFUSED)
        try:
            return (ask_over_tcp if force_tcp else ask_over_udp)(upstream, query)
        except OSError:
            return messages.empty_answer(query, messages.SERVFAIL)
        finally:
            room.release()

    def relay(server: socket.socket, query: bytes, client: tuple[str, int]) -> None:
        server.sendto(answer_to(query), client)

    def relay_stream(stream: socket.socket) -> None:
        while True:
            stream.sendall(messages.framed(answer_to(messages.read_framed(stream))))

    servers = [socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in addresses]
    for server, address in zip(servers, addresses):
        server.bind((address, 53))
        if force_tcp:
            threading.Thread(target=serve_streams, args=(socket.create_server((address, 53)), relay_stream)).start()
    ready()
    while True:
        for server in select.select(servers, [], [])[0]:
            threading.Thread(target=relay, args=(server, *server.recvfrom(4096))).start()


def serve_web(ready: Callable[[], None]) -> None:
    listener = socket.create_server(("::", WEB_PORT), family=socket.AF_INET6, dualstack_ipv6=True)
    ready()
    serve_streams(listener, talk_http)


def idle(ready: Callable[[], None]) -> None:
    """Stands for a daemon, of which only the name matters."""
    ready()
    signal.pause()
