"""All that a tracer might leave changed."""

import time

from .cluster import CLIENT, DNS1, WEB
from .system import HOST_NETNS, STATE, bpftool, run, wait_for
from .tracer import Tracer


def filters(device: str) -> str:
    return "".join(run("node1", f"tc filter show dev {device} {way}") for way in ("ingress", "egress"))


def bpf_objects() -> list[tuple[str, int]]:
    if HOST_NETNS:
        # The machine's own programs come and go, and a link or a map does not say whose it is.
        return [("prog", each["id"]) for each in bpftool("prog show")
                if each.get("name", "").startswith(("typed_", "plain_", "return_", "dnstrace"))]
    # bpftool loads a few of its own.
    return [(kind, each["id"]) for kind in ("link", "prog", "map") for each in bpftool(f"{kind} show")
            if not each.get("name", "").startswith(("libbpf_", "pid_iter"))]


def node_state() -> list[str]:
    Tracer.wait_for_all()
    readers = ("ip -d link show", "tc qdisc show", "ip route show table all", "ip rule", "nft -s list ruleset",
               "sysctl -ar net.ipv[46].conf")
    hooks = [run(None, f"cat /sys/kernel/tracing/{name}") for name in ("kprobe_events", "enabled_functions")]
    return [*hooks, *map(filters, (CLIENT.veth, WEB.veth, DNS1.veth, "eth0")),
            *(run("node1", reader) for reader in readers)]


def has_steady_hooks() -> bool:
    """A check leaves a child to take its hooks out, which the kernel does at about ten a second."""
    before = run(None, "cat /sys/kernel/tracing/enabled_functions")
    time.sleep(1)
    return before == run(None, "cat /sys/kernel/tracing/enabled_functions")


class Snapshot:
    def __init__(self) -> None:
        wait_for(lambda: not run(None, f"pgrep -f '^{STATE}/dnstrace check'", check=False) and has_steady_hooks(),
                 "an earlier check's hooks to go", 60, 0.2)
        self.state = node_state()
        self.objects = set(bpf_objects())

    def assert_restored(self) -> None:
        state = node_state()
        assert state == self.state, [pair for pair in zip(self.state, state) if pair[0] != pair[1]]
        # The kernel frees programs and maps a moment after their last user has gone.
        wait_for(lambda: set(bpf_objects()) <= self.objects, "the tracer's BPF objects to go", pause=0.2)
