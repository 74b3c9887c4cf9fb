"""How start-up, memory and the cost of a packet grow with the node."""

from contextlib import ExitStack

from ..lab import kube_proxy
from ..lab.cluster import DNS2
from ..lab.runtimes import Sandbox
from ..lab.system import ip, run
from .tracers import dnstrace, measure, running
from .workloads import cost

COUNT = 500
OWN_PODS, MANY_PODS = 1, 250


def add_pods(numbers: range, cleanup: ExitStack) -> None:
    """Each has a namespace, a veth, an address, a route and a runtime's file."""
    ip(None, "\n".join(f"netns add pod{number}" for number in numbers))
    ip("node1", "\n".join(f"link add cali{number} up type veth peer name eth0 netns pod{number}\n"
                          f"route add 10.244.3.{number} dev cali{number}" for number in numbers))
    for number in numbers:
        ip(f"pod{number}", f"link set eth0 up\naddress add 10.244.3.{number}/32 dev eth0")
        cleanup.enter_context(Sandbox(f"shop/pod{number}", f"pod{number}").cni_result(f"10.244.3.{number}")())


def start_with_pods(options: list[str], cleanup: ExitStack) -> float:
    add_pods(range(OWN_PODS, MANY_PODS), cleanup)
    with running(dnstrace(*options)) as (_, seconds):
        return seconds


def measure_scale(options: list[str], cleanup: ExitStack) -> None:
    print("| Pods | Services | Start | Memory | Added to a DNS round trip | Added to another |\n|---|---|---|---|---|---|")
    present = OWN_PODS
    for pods, services in ((25, 1_000), (250, 1_000), (250, 10_000)):
        if pods > present:
            add_pods(range(present, pods), cleanup)
        present = pods
        run("node1", "iptables-nft-restore", kube_proxy.iptables_rules([DNS2.address], services - 1))
        untraced = {workload: cost(workload, None, COUNT) for workload in ("dns", "other")}
        figures = measure(dnstrace(*options, count=COUNT), untraced)
        added = " | ".join(f"{figures.costs[workload] - untraced[workload]:,.0f}" for workload in untraced)
        print(f"| {pods} | {services:,} | {figures.start_seconds:.2f} s | {figures.resident_mib + figures.maps_mib:.1f} MiB | "
              f"{added} |", flush=True)
