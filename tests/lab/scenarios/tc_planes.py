"""Cilium and Calico's eBPF mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from .. import tc_plane
from ..cluster import CLIENT, DNS1, DNS2
from ..expect import answered, failed, has, netns
from ..faults import dnsmasq_dead, iptables
from ..scenario import WHOLE_KERNEL, Lab, scripted
from ..servers import NAME
from ..tc_plane import DENY_EGRESS, DENY_INGRESS, LOCAL_SERVICE, SERVICE, TcPlane
from ..traffic import query, tcp_queries
from .routing import NODE1

REMOTE, LOCAL = query(server=SERVICE), query(server=LOCAL_SERVICE)


@contextmanager
def installed(lab: Lab, plugin: str, value_sizes: dict[str, int] | None = None) -> Iterator[TcPlane]:
    """With a rule that would drop all, to show that packets go past netfilter."""
    with iptables("node1", "-A FORWARD -j DROP")(), tc_plane.running(plugin, value_sizes) as plane:
        lab.await_change(f"{CLIENT.veth}, tc ingress program {tc_plane.ENTRY[plugin]}")
        for server, backend in ((SERVICE, DNS2), (LOCAL_SERVICE, DNS1)):
            for traffic in (query(server=server), tcp_queries([NAME], server)):
                lab.observe(traffic, [answered(target__address=server, backend__address=backend.address)], True)
        yield plane


@scripted("Cilium's programs give their own reasons", WHOLE_KERNEL, core=True)
def cilium(lab: Lab) -> None:
    dropped = partial(failed, "dropped", "tc-drop", evidence__program="cil_from_container")
    with installed(lab, "cilium") as plane:
        for pod, denied, words in ((CLIENT, DENY_EGRESS, "egress"), (DNS1, DENY_INGRESS, "ingress")):
            with plane.policy(pod, denied)():
                lab.observe(LOCAL, [dropped(evidence__plugin__reason="policy", fix=has(f"the {words} of {pod.address}"),
                                            evidence__service__backends=[f"{DNS1.address}:53"])], False)
        with plane.without_backends()():
            lab.observe(REMOTE, [dropped(evidence__plugin__reason="no-backends", evidence__service__mode="cilium",
                                         evidence__service__backends=[])], False)
        with dnsmasq_dead(DNS1.name)():
            lab.observe(LOCAL, [failed("dropped", "no-listener", where__netns=netns(DNS1.name))], False)


@scripted("Calico's programs count their drops, and refuse a Service without backends", WHOLE_KERNEL, core=True)
def calico_ebpf(lab: Lab) -> None:
    with installed(lab, "calico") as plane:
        with plane.policy(CLIENT, DENY_EGRESS)():
            lab.observe(REMOTE, [failed("dropped", "tc-drop", evidence__plugin__reason="policy", explanation=has("1 by policy"),
                                        evidence__service__backends=[f"{DNS2.address}:53"])], False)
        with plane.without_backends()():
            for traffic in (REMOTE, tcp_queries([NAME], SERVICE)):
                lab.observe(traffic, [failed("dropped", "no-endpoints", evidence__service__mode="calico")], False)


@scripted("a release whose counters have another layout gets the general verdict", WHOLE_KERNEL)
def calico_ebpf_unknown_layout(lab: Lab) -> None:
    with installed(lab, "calico", {"cali_counters5": 256}) as plane, plane.policy(CLIENT, DENY_EGRESS)():
        general = failed("dropped", "tc-drop", explanation=has("layout that dnstrace does not know"))
        [record] = lab.observe(REMOTE, [general], False)
    assert "plugin" not in [each["kind"] for each in record["evidence"]], record


@scripted("a query that a program has sent to the uplink's neighbour is lost on the far node", NODE1)
def cilium_lost_outside(lab: Lab) -> None:
    with installed(lab, "cilium"), iptables("node2", "-A FORWARD -j DROP")():
        lab.observe(REMOTE, [failed("left-node", "lost-outside", backend__address=DNS2.address, where__device="eth0")], False)
