"""Healthy clients that ask twice, hang up or go away."""

import signal
import socket
import time

from .. import messages
from ..clients import from_one_port, from_one_socket, hanging_up
from ..cluster import DNS1, DNS2, LOCAL_SERVICE, SERVICE, Pod, add_pod
from ..expect import Expectation, answered, failed, one_of, without_verdict
from ..faults import behaves, commands, iptables, new_pod, nft, together
from ..scenario import WHOLE_KERNEL, Lab, healthy, scripted, seen_from
from ..servers import NAME, OUTSIDE_NAME, UPSTREAM
from ..system import ip
from ..traffic import open_socket, query

NODE1 = seen_from("node1")
SECOND_SERVICE = "10.96.0.20"
SECOND_RULE = f"KUBE-SERVICES -d {SECOND_SERVICE} -j DNAT --to-destination {DNS2.address}"
TWO_SERVICES = commands("node1", f"iptables-nft -t nat -A {SECOND_RULE}", f"iptables-nft -t nat -D {SECOND_RULE}")
UNHURRIED = behaves("upstream", "unhurried")
# Both queries then arrive before either answer has left.
DELAYED = commands("dns2", "tc qdisc add dev eth0 root netem delay 50ms", "tc qdisc del dev eth0 root")
ABANDONED = without_verdict("abandoned")
NO_FINDING: Expectation = {"outcome": one_of("answered", "abandoned"), "cause": None}

for suffix, setup in (("", WHOLE_KERNEL), ("-one-node", NODE1)):
    both = [answered(target__address=each, backend__address=DNS2.address) for each in (SERVICE, SECOND_SERVICE)]
    healthy(f"client-two-nameservers{suffix}", "one socket asks two Services that have the same backend, as musl does",
            from_one_socket([SERVICE, SECOND_SERVICE], 2), both, setup, core=True, given=together(TWO_SERVICES, DELAYED))
    healthy(f"client-two-connections{suffix}", "one port has connections to both",
            from_one_port([SERVICE, SECOND_SERVICE]), both, setup, given=TWO_SERVICES)
    healthy(f"client-resets{suffix}", "a TCP client resets before the answer",
            hanging_up(UPSTREAM, ["a.test"], 0, reset=True), ABANDONED, setup, core=not suffix, given=UNHURRIED)
    healthy(f"client-closes-early{suffix}", "a TCP client closes with one of two answers read",
            hanging_up(UPSTREAM, ["a.test", "b.test"], 1), [answered(), ABANDONED], setup, given=UNHURRIED)
    healthy(f"client-closes-unread{suffix}", "a TCP client closes with an answer unread, which resets the connection",
            hanging_up(UPSTREAM, ["a.test", "b.test"], 0, after=0.3), [NO_FINDING] * 2, setup, given=UNHURRIED)
    healthy(f"client-closes-at-once{suffix}", "a TCP client closes before either answer",
            hanging_up(UPSTREAM, ["a.test", "b.test"], 0), [ABANDONED] * 2, setup, given=UNHURRIED)

healthy("client-asks-twice-one-node", "dnsmasq on another node answers a repeated query once", setup=NODE1, given=UNHURRIED,
        traffic=from_one_socket([SERVICE] * 2, 1, OUTSIDE_NAME), expect=[answered(dns__rcode="NOERROR")] * 2)


@scripted("a forwarding dnsmasq answers a repeated query once", WHOLE_KERNEL, core=True)
def client_asks_twice(lab: Lab) -> None:
    since = time.time()
    with UNHURRIED():
        assert from_one_socket([LOCAL_SERVICE] * 2, 1, OUTSIDE_NAME)()
        time.sleep(2.5)
    # Whether dnsmasq repeats its own query depends on its version.
    lab.tracer.read()
    upstream = sum(each.get("target", {}).get("address") == UPSTREAM for each in lab.tracer.unclaimed)
    records = lab.expect(since, [NO_FINDING] * (2 + upstream))
    assert [each["outcome"] for each in records if each["target"]["address"] == LOCAL_SERVICE] == ["answered"] * 2, records


@scripted("a client that hangs up does not excuse a server that took too long, or a rule", WHOLE_KERNEL)
def client_hangs_up_on_a_fault(lab: Lab) -> None:
    with behaves("upstream", "silent")():
        lab.observe(hanging_up(UPSTREAM, ["a.test"], 0, reset=True, after=1.3), [failed("unanswered", "server-silent")], True)
    with iptables("node1", "-A FORWARD -p tcp --dport 53 --tcp-flags PSH PSH -j DROP")():
        lab.observe(hanging_up(DNS1.address, ["a.test"], 0, reset=True), [failed("dropped", "firewall-rule")], True)
    with iptables("node1", "-A FORWARD -p tcp --sport 53 --tcp-flags PSH PSH -j DROP")():
        lab.observe(hanging_up(DNS1.address, [NAME], 1, half=True), [failed("dropped", "firewall-rule", where__leg="reply")],
                    False)


@scripted("a try that is lost outside is reported, though the client's next try with that id is answered", NODE1)
def client_tries_again(lab: Lab) -> None:
    message = messages.question(NAME, 7)
    since = time.time()
    once = nft("node2", "ip once", "chain gate { type filter hook forward priority 0; udp dport 53 numgen inc mod 9 0 drop; }")
    with once(), open_socket("client", SERVICE, socket.SOCK_DGRAM, 2) as client:
        for pause in (0.3, 0):
            client.sendto(message, (SERVICE, 53))
            time.sleep(pause)
        client.recv(512)
    lab.expect(since, [failed("left-node", "lost-outside"), answered()])


@scripted("a pod is deleted while its query is out, and the answer meets the block's blackhole")
def client_pod_deleted(lab: Lab) -> None:
    pod = Pod("brief", 1, 34)
    with behaves("upstream", "slow")(), lab.trace(*NODE1.options or (), "--slow", "3s", "--timeout", "4s") as tracer:
        with new_pod(pod)():
            lab.observe(query(pod.name), [answered()], True, tracer)
            since = time.time()
            with open_socket(pod.name, UPSTREAM, socket.SOCK_DGRAM, 1) as client:
                client.sendto(messages.question(OUTSIDE_NAME, 1), (UPSTREAM, 53))
        lab.expect(since, [ABANDONED], tracer)


@scripted("the same, where the pod has lost its veth before the tracer reads its query, and still has its namespace")
def client_pod_unplugged(lab: Lab) -> None:
    pod = Pod("brief", 1, 34)
    with behaves("upstream", "slow")(), lab.trace(*NODE1.options or (), "--slow", "3s", "--timeout", "4s") as tracer:
        add_pod(pod)
        try:
            lab.observe(query(pod.name), [answered()], True, tracer)
            tracer.process.send_signal(signal.SIGSTOP)
            since = time.time()
            with open_socket(pod.name, UPSTREAM, socket.SOCK_DGRAM, 1) as client:
                client.sendto(messages.question(OUTSIDE_NAME, 1), (UPSTREAM, 53))
            ip("node1", f"link delete {pod.veth}")
            tracer.process.send_signal(signal.SIGCONT)
            lab.expect(since, [ABANDONED], tracer)
        finally:
            ip(None, f"netns delete {pod.name}")
