"""Ways to break the cluster. Each function returns a fault to be applied later, and undone after."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

from . import system
from .cluster import Pod, add_pod
from .servers import Dnsmasq, Mock, Serve, mode_file, serve_forwarder
from .system import run

Fault = Callable[[], AbstractContextManager[None]]


def change(apply: Callable[[], object], undo: Callable[[], object]) -> Fault:
    @contextmanager
    def fault() -> Iterator[None]:
        apply()
        try:
            yield
        finally:
            undo()
    return fault


def together(*faults: Fault) -> Fault:
    @contextmanager
    def fault() -> Iterator[None]:
        with ExitStack() as stack:
            for each in faults:
                stack.enter_context(each())
            yield
    return fault


def commands(netns: str, apply: str, undo: str) -> Fault:
    return change(lambda: run(netns, apply), lambda: run(netns, undo))


def ip(netns: str, apply: str, undo: str) -> Fault:
    return change(lambda: system.ip(netns, apply), lambda: system.ip(netns, undo))


def route(netns: str, words: str) -> Fault:
    return ip(netns, f"route add {words}", f"route del {words}")


def without_route(netns: str, words: str) -> Fault:
    return ip(netns, f"route del {words}", f"route add {words}")


def iptables(netns: str, *lines: str, program: str = "iptables-nft", table: str = "filter") -> Fault:
    """Fills a table that is otherwise empty, with lines as iptables-save prints them."""
    def restore(rules: tuple[str, ...]) -> None:
        run(netns, f"{program}-restore", "\n".join([f"*{table}", *rules, "COMMIT", ""]))
    policies = tuple(line.replace("DROP", "ACCEPT") for line in lines if line.startswith(":") and "DROP" in line)
    return change(lambda: restore(lines), lambda: restore(policies))


def nft(netns: str | None, table: str, body: str) -> Fault:
    return change(lambda: run(netns, "nft -f -", f"table {table} {{\n{body}\n}}\n"),
                  lambda: run(netns, f"nft delete table {table}"))


def tc_filter(way: str, words: str, device: str) -> Fault:
    place = f"dev {device} {way} prio 9"
    return together(commands("node1", f"tc qdisc add dev {device} clsact", f"tc qdisc del dev {device} clsact"),
                    commands("node1", f"tc filter add {place} {words}", f"tc filter del {place}"))


def mirroring(node: str) -> Fault:
    """Copies all that crosses the uplink to a device whose queue drops it."""
    mirror = "matchall action mirred egress mirror dev monitor"
    return together(ip(node, "link add monitor up type dummy", "link del monitor"),
                    commands(node, "tc qdisc add dev monitor root pfifo limit 0", "tc qdisc del dev monitor root"),
                    commands(node, "tc qdisc add dev eth0 clsact", "tc qdisc del dev eth0 clsact"),
                    *(commands(node, f"tc filter add dev eth0 {way} {mirror}", f"tc filter del dev eth0 {way}")
                      for way in ("ingress", "egress")))


def sysctl(netns: str | None, name: str, value: str) -> Fault:
    old: list[str] = []

    def apply() -> None:
        if netns is None:
            system.require_own_kernel(f"set {name}")
        old.append(system.sysctl(netns, name, value))
    return change(apply, lambda: system.sysctl(netns, name, old.pop()))


def behaves(server: str, mode: str) -> Fault:
    return change(lambda: mode_file(server).write_text(mode), mode_file(server).unlink)


def dnsmasq_dead(netns: str) -> Fault:
    return change(lambda: Dnsmasq.running[netns].stop(), lambda: Dnsmasq.running[netns].start())


def dnsmasq_frozen(netns: str) -> Fault:
    def replace() -> None:
        # Thawed, it would answer what it holds in the middle of the next scenario.
        Dnsmasq.running[netns].stop()
        Dnsmasq.running[netns].start()
    return change(lambda: Dnsmasq.running[netns].signal(signal.SIGSTOP), replace)


def forget_neighbours(netns: str) -> Fault:
    return ip(netns, "neighbour flush all", "neighbour flush all")


def serving(name: str, netns: str, serve: Serve) -> Fault:
    running: list[Mock] = []
    return change(lambda: running.append(Mock(name, netns, serve)), lambda: running.pop().stop())


def forwarder(pod: Pod, upstream: str, force_tcp: bool = False) -> Fault:
    """A DNS server named kube-dns, which listens on systemd-resolved's stub address too."""
    return serving("kube-dns", pod.name, partial(serve_forwarder, (pod.address, "127.0.0.53"), upstream, force_tcp))


def new_pod(pod: Pod) -> Fault:
    return change(lambda: add_pod(pod), lambda: system.ip(f"node{pod.node}", f"link delete {pod.veth}\nnetns delete {pod.name}"))


NOTHING = together()
