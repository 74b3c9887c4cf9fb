"""The five public reports that dnstrace was built to explain."""

import time
from dataclasses import replace

from .. import kube_proxy, mizar
from ..calico import bird
from ..cluster import DNS1, DNS2, SERVICE, WEB, Pod
from ..expect import answered, check_record, failed, has, netns
from ..faults import behaves, change, forget_neighbours, forwarder, ip, new_pod, together, without_route
from ..runtimes import Sandbox
from ..scenario import Lab, scripted
from ..servers import OUTSIDE_NAME, UPSTREAM, Dnsmasq, Mock, idle
from ..system import run, wait_for
from ..tracer import Tracer
from ..traffic import in_turn, probe, query
from .mizar_plane import MIZAR
from .routing import NODE1


@scripted("Mizar: the host has no way into the DNS pods' network, so they never turn ready", MIZAR, core=True)
def arktos_1309(lab: Lab) -> None:
    dns_probe = probe(DNS1.address, 53, path=None)
    lab.narrate("First the healthy control, about which dnstrace says nothing.")
    lab.observe(in_turn(dns_probe, query()), [answered()] * 2, True)
    lab.narrate("The host endpoint exists, but the bouncer does not know the pod.")
    with change(lambda: mizar.announce(DNS1.address, None), lambda: mizar.announce(DNS1.address, 1))():
        unknown = lab.observe(dns_probe, [failed("dropped", "xdp-drop", where__netns=netns("node3"))], False)
    assert lab.tracer.incident_of(unknown)["cause"] == "xdp-drop"
    lab.narrate("As in the report, the host has no route into the pod's VPC.")
    with without_route("node1", f"{mizar.SUBNET} dev ehost-1")():
        failing, = lab.observe(dns_probe, [failed("dropped", "missing-pod-route", fix=has("host endpoint"))], False)
        lab.narrate("So the Service is empty, for the host and for Mizar's pods.")
        empty = change(lambda: mizar.set_service(SERVICE, None), lambda: mizar.set_service(SERVICE, DNS2.address))
        with kube_proxy.running("iptables", [])(), empty():
            refused, = lab.observe(query("node1"), [failed("dropped", "no-endpoints", explanation=has("missing-pod-route"))],
                                   False)
            bounced, = lab.observe(query(), [failed("dropped", "xdp-drop", where__netns=netns("node3"),
                                                    evidence__verdict="XDP_DROP", explanation=has("no backend"))], False)
    assert failing["id"] in refused["caused_by"], refused
    assert lab.tracer.incident_of([failing, refused, bounced])["cause"] == "missing-pod-route"


@scripted("both CoreDNS replicas sit on one node, which dies")
def kubeadm_1657(lab: Lab) -> None:
    second = Pod("dns3", 2, 10)
    with together(new_pod(second),
                  kube_proxy.running("iptables", [DNS2.address, second.address]))(), lab.trace(*NODE1.options or ()) as tracer:
        server = Dnsmasq(second.name)
        try:
            lab.narrate("First the healthy control, about which dnstrace says nothing.")
            lab.observe(in_turn(query(), query(server=DNS2.address), query(server=second.address)), [answered()] * 3, True,
                        tracer)
            lab.narrate("The node dies. For a while this one still has its MAC address, and then ARP fails.")
            with ip("router", "link set node2 down", "link set node2 up")():
                lab.observe(query(), [failed("left-node", "lost-outside", evidence__gateway="192.0.2.12")], False, tracer)
                with forget_neighbours("node1")():
                    lab.observe(query(), [failed("dropped", "neighbour-failed", evidence__address="192.0.2.12")], False, tracer)
        finally:
            server.stop()
        summary = tracer.summary()
        assert [(each["cause"], each["exchanges"]) for each in summary["incidents"]] == [("neighbour-failed", 2)], summary
        check_record(summary, {"advice": has("behind one next hop, 192.0.2.12"), "backends__next_hop": "192.0.2.12",
                               "next_hops": [{"address": "192.0.2.12", "backends": 2, "exchanges": 5, "answered": 3}]})


@scripted("the DNS pod inherits nameserver 127.0.0.53, and forwards to itself", core=True, verdicts=True)
def kops_8521(lab: Lab) -> None:
    with Sandbox("kube-system/kube-dns-1", WEB.name).containerd()(), lab.trace() as tracer:
        loop_until_unhealthy(lab, tracer)
        incidents = tracer.summary()["incidents"]
    assert [(each["cause"], each["symptoms"]) for each in incidents] == [
        ("forwarding-loop", {"forwarding-loop": 5, "server-error": 2})], incidents


def loop_until_unhealthy(lab: Lab, tracer: Tracer) -> None:
    ask = query(server=WEB.address, name=OUTSIDE_NAME)
    lab.narrate("First the healthy control, about which dnstrace says nothing.")
    with forwarder(WEB, UPSTREAM)():
        lab.observe(in_turn(ask, probe()), [answered()] * 3, True, tracer)
    lab.narrate("Now it forwards to 127.0.0.53, until it reaches its limit and its liveness check gives 503.")
    with forwarder(WEB, "127.0.0.53")(), behaves("web", "503")():
        loop = failed("answered", "forwarding-loop", client__process="kube-dns", target__address="127.0.0.53",
                      fix=has("resolvConf"))
        lab.observe(ask, [failed("answered", "server-error", explanation=has("forwarding-loop")), *[loop] * 5], False, tracer)
        lab.observe(probe(), [failed("answered", "server-error", probe__status=503)], False, tracer)


@scripted("a new Calico node has no BGP routes until BIRD's session comes up", NODE1)
def kops_2661(lab: Lab) -> None:
    lab.narrate("First the healthy control, about which dnstrace says nothing.")
    lab.observe(query(), [answered()], True)
    lab.narrate("The node is new: BIRD runs, and has no session yet.")
    run("node1", "ip route del 10.244.2.0/24")
    with bird(1):
        lost = lab.observe(query(), [failed("left-node", "missing-pod-route", evidence__prefix="0.0.0.0/0")], False)
        lab.narrate("Its peer comes up.")
        since = time.time()
        with bird(2):
            arrival = lab.tracer.record(since, type="node-change", object="route", action="added",
                                        detail="10.244.2.0/24 via 192.0.2.12")
            lab.observe(query(), [answered()], True)
            check_record(lab.tracer.record(since, type="recovery"), {"from": "missing-pod-route", "after": arrival["id"]})
            wait_for(lambda: lab.tracer.incident_of(lost)["state"] == "resolved", "the incident to end")
            check_record(lab.tracer.incident_of(lost), {"cause": "missing-pod-route", "after": arrival["id"]})


@scripted("lxd init adds a bridge, MicroK8s restarts its services, and CoreDNS turns unready", verdicts=True)
def microk8s_1823(lab: Lab) -> None:
    with lab.trace() as tracer:
        restart_services(replace(lab, shared=[tracer]))
        assert len(tracer.summary()["incidents"]) == 1


def restart_services(lab: Lab) -> None:
    since = time.time()
    runtime = Mock("containerd", "node1", idle)
    try:
        lab.tracer.record(since - 1, type="node-change", detail=f"containerd (pid {runtime.pid})")
        lab.narrate("First the healthy control, about which dnstrace says nothing.")
        lab.observe(probe(process="kubelite"), [answered()], True)
        lab.narrate("lxd init adds a bridge, and the new address makes MicroK8s restart.")
        with ip("node1", "link add lxdbr0 up type bridge\naddress add 10.31.7.1/24 dev lxdbr0", "link delete lxdbr0")():
            runtime.stop()
            runtime = Mock("containerd", "node1", idle)
            changes = [lab.tracer.record(since, type="node-change", **fields) for fields in (
                {"object": "link", "action": "added", "detail": "lxdbr0"},
                {"object": "address", "detail": "10.31.7.1/24 on lxdbr0"},
                {"object": "process", "action": "restarted", "detail": f"containerd (pid {runtime.pid})"})]
            closed = change(lambda: Mock.running["web"].stop(), lambda: Mock.running["web"].start())
            failures = []
            for fault, verdict in ((closed, failed("dropped", "no-listener")),
                                   (behaves("web", "503"), failed("answered", "server-error"))):
                with fault():
                    record, = lab.observe(probe(process="kubelite"), [verdict], False)
                assert {each["id"] for each in changes} <= set(record["caused_by"]), (changes, record)
                failures.append(record)
            assert {each["id"] for each in changes} <= set(lab.tracer.incident_of(failures)["began_after"])
    finally:
        runtime.stop()
