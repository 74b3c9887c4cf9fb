"""Cilium and Calico's eBPF mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from .. import tc_plane
from ..clients import from_one_socket
from ..cluster import CLIENT, DNS1, DNS2
from ..expect import answered, failed, has, netns
from ..faults import dnsmasq_dead, ip, iptables
from ..scenario import NO_TRACE, WHOLE_KERNEL, Lab, scripted
from ..servers import NAME
from ..tc_plane import DENY_EGRESS, DENY_INGRESS, LOCAL_SERVICE, SERVICE, TcPlane
from ..traffic import in_turn, query, tcp_queries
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
        # As a packet from Cilium's tunnel is, until its policy has let it in.
        for_another_mac = ip(CLIENT.name, "neighbour replace 169.254.1.1 dev eth0 lladdr 2:0:0:0:0:9",
                             "neighbour delete 169.254.1.1 dev eth0")
        with for_another_mac(), plane.policy(DNS1, DENY_INGRESS)():
            lab.observe(LOCAL, [dropped(evidence__plugin__reason="policy")], False)
        with plane.without_backends()():
            lab.observe(REMOTE, [dropped(evidence__plugin__reason="no-backends", evidence__service__mode="cilium",
                                         evidence__service__backends=[])], False)
        with dnsmasq_dead(DNS1.name)():
            lab.observe(LOCAL, [failed("dropped", "no-listener", where__netns=netns(DNS1.name))], False)


@scripted("Calico's programs count their drops, and refuse a Service without backends", WHOLE_KERNEL, core=True)
def calico_ebpf(lab: Lab) -> None:
    with installed(lab, "calico") as plane:
        with plane.policy(CLIENT, DENY_EGRESS)():
            lab.observe(REMOTE, [failed("dropped", "tc-drop", evidence__plugin__counted=["policy"],
                                        explanation=has("1 by policy"),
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


@scripted("a release whose Services have another layout gets a verdict that says so", WHOLE_KERNEL)
def calico_ebpf_unknown_services(lab: Lab) -> None:
    with installed(lab, "calico", {"cali_v4_nat_fe3": 24}) as plane, plane.policy(CLIENT, DENY_EGRESS)():
        doubt = has("Services are not known, since its map cali_v4_nat_fe3 has a layout")
        [record] = lab.observe(REMOTE, [failed("dropped", "tc-drop", explanation=doubt)], False)
    assert "service" not in [each["kind"] for each in record["evidence"]], record


@scripted("a query that a program has sent to the uplink's neighbour is lost on the far node", NODE1)
def cilium_lost_outside(lab: Lab) -> None:
    with installed(lab, "cilium"), iptables("node2", "-A FORWARD -j DROP")():
        lab.observe(REMOTE, [failed("left-node", "lost-outside", backend__address=DNS2.address, where__device="eth0")], False)


@scripted("a backend is chosen in the client's socket, by programs that are loaded during the trace", NO_TRACE, core=True,
          verdicts=True)
def cilium_in_sockets(lab: Lab) -> None:
    with lab.trace("--dns-service", SERVICE) as tracer, tc_plane.running("cilium", in_sockets=True) as plane:
        lab.await_hook(REMOTE, lambda record: record["target"]["address"] == SERVICE, tracer)
        for traffic in (REMOTE, query(server=SERVICE, connect=False), tcp_queries([NAME], SERVICE)):
            [record] = lab.observe(traffic, [answered(target__address=SERVICE, backend__address=DNS2.address)], True, tracer)
            assert SERVICE not in str(record["hops"]), record
        asked = [SERVICE, DNS1.address, LOCAL_SERVICE]
        lab.observe(in_turn(*(query(server=each, source_port=20053) for each in asked)),
                    [answered(target__address=each) for each in asked], True, tracer)
        lab.observe(from_one_socket([SERVICE, LOCAL_SERVICE], 2),
                    [answered(target__address=SERVICE), answered(target__address=LOCAL_SERVICE)], True, tracer)
        with dnsmasq_dead(DNS1.name)():
            lab.observe(LOCAL, [failed("dropped", "no-listener", target__address=LOCAL_SERVICE,
                                       evidence__service__backends=[f"{DNS1.address}:53"])], False, tracer)
        with plane.without_backends()():
            for traffic in (REMOTE, query(server=SERVICE, connect=False), tcp_queries([NAME], SERVICE)):
                lab.observe(traffic, [failed("not-sent", "no-endpoints", target__address=SERVICE)], False, tracer)
        # A rule fails a send with the same error as the program does.
        with iptables(CLIENT.name, "-A OUTPUT -p udp -j DROP")():
            lab.observe(query(server=SERVICE, connect=False), [failed("dropped", "firewall-rule")], False, tracer)
