"""What looks like a fault, and is not."""

import signal
import socket
import time

from .. import kube_proxy
from ..cluster import DNS1, DNS2, WEB, Pod
from ..expect import answered, failed, has, netns
from ..faults import Fault, behaves, change, dnsmasq_dead, dnsmasq_frozen, ip, iptables, new_pod, route, serving, together
from ..scenario import Lab, Setup, broken, scripted
from ..servers import OUTSIDE_NAME, UPSTREAM, serve_web
from ..traffic import in_turn, open_socket, probe, query
from .nat import EXEMPT_UPSTREAM
from .routing import NO_BLACKHOLE, NO_BLOCK_ROUTE, NODE1, rule

FAR_NODE_DROPS = iptables("node2", "-A FORWARD -j DROP")
ROUTER_KNOWS_PODS = together(route("router", "10.244.1.0/24 via 192.0.2.11"), route("router", "10.244.2.0/24 via 192.0.2.12"))
LOST = failed("left-node", "lost-outside")


def held_up(lab: Lab) -> Fault:
    def send(number: signal.Signals) -> None:
        for tracer in lab.shared:
            tracer.process.send_signal(number)
    return change(lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT))


@scripted("on a cloud-routed network the default route is the right way to a pod", NODE1)
def quiet_cloud_routes(lab: Lab) -> None:
    with together(NO_BLOCK_ROUTE, NO_BLACKHOLE, ROUTER_KNOWS_PODS, FAR_NODE_DROPS)():
        for traffic in (query(), query(server=DNS2.address)):
            lab.observe(traffic, [LOST], False)


# Each control is answered by the very way that would otherwise be blamed.
broken("quiet-default-route-works", "a block without a route is answered through the gateway, until its server freezes",
       dnsmasq_frozen("dns2"), query("web"), LOST, NODE1, given=together(NO_BLOCK_ROUTE, ROUTER_KNOWS_PODS))

broken("quiet-policy-route-works", "an ip rule's table works, until the server freezes", dnsmasq_frozen("dns2"), query("alt"),
       LOST, NODE1,
       given=together(rule("to 10.244.2.0/24 lookup 52", "default via 192.0.2.1 table 52"), ROUTER_KNOWS_PODS))

broken("quiet-routable-pods", "an unmasqueraded query is answered, until the resolver falls silent",
       behaves("upstream", "silent"),
       query("alt", UPSTREAM, OUTSIDE_NAME), LOST, NODE1, given=together(EXEMPT_UPSTREAM, ROUTER_KNOWS_PODS))


@scripted("pods with addresses of the node's own network need no masquerade", NODE1)
def quiet_cloud_addresses(lab: Lab) -> None:
    network = "10.244.1.1/25 dev eth0 noprefixroute"
    with ip("node1", f"address add {network}", f"address del {network}")(), EXEMPT_UPSTREAM():
        lab.observe(query("web", UPSTREAM, OUTSIDE_NAME), [LOST], False)


broken("quiet-outside-resolver", "a resolver outside the cluster is no Service, whatever it is asked",
       behaves("upstream", "silent"),
       query(server=UPSTREAM), LOST, NODE1)


@scripted("an old entry is no fault while it is answered, nor while the rules agree with it", Setup())
def quiet_old_entry(lab: Lab) -> None:
    same_port = query(source_port=24000)
    with kube_proxy.running("iptables", [DNS2.address])():
        lab.observe(in_turn(same_port, same_port), [answered()] * 2, True)
        with dnsmasq_dead("dns2")():
            lab.observe(same_port, [failed("dropped", "no-listener", evidence__conntrack__entry="old")], False)
        kube_proxy.sync("iptables", [DNS1.address])
        lab.observe(same_port, [answered(backend__address=DNS2.address)], True)


@scripted("a backend that is removed while the query waits does not make its entry stale", NODE1)
def quiet_rules_change_later(lab: Lab) -> None:
    same_port = query(source_port=24001, patience=0.6)
    with kube_proxy.running("iptables", [DNS2.address])():
        lab.observe(same_port, [answered()], True)
        with dnsmasq_frozen("dns2")():
            since = time.time()
            assert not same_port()
            kube_proxy.sync("iptables", [DNS1.address])
            lab.expect(since, [LOST])

            # The same for a tracer that is held up until the rules have changed.
            kube_proxy.sync("iptables", [DNS2.address])
            since = time.time()
            with held_up(lab)():
                assert not same_port()
                kube_proxy.sync("iptables", [DNS1.address])
            lab.expect(since, [LOST])


@scripted("a sidecar's and a loop check's queries to their own pod are no loop, even unanswered", Setup())
def quiet_self_queries(lab: Lab) -> None:
    silent = failed("unanswered", "server-silent")
    lab.observe(in_turn(*[query("dns1", "127.0.0.1")] * 5), [answered()] * 5, True)
    with dnsmasq_frozen("dns1")():
        lab.observe(in_turn(query(server=DNS1.address, patience=0.01), *[query("dns1", "127.0.0.1", patience=0.01)] * 5),
                    [silent] * 6, False)
    # Here one process both listens and asks again after each timeout, as CoreDNS's check does.
    with open_socket(WEB.name, WEB.address, socket.SOCK_DGRAM, 1) as server:
        server.bind(("127.0.0.1", 53))
        lab.observe(in_turn(*[query(WEB.name, "127.0.0.1", patience=0.6)] * 5), [silent] * 5, False)


@scripted("a new pod's refused probes are ignored, until they persist", Setup())
def quiet_starting_pod(lab: Lab) -> None:
    pod = Pod("starting", 1, 32)
    with new_pod(pod)():
        for ignored, pause in ((True, 0), (True, 10), (False, 0)):
            lab.observe(probe(pod.address), [failed("dropped", "no-listener", ignored=ignored)], False)
            time.sleep(pause)
        with serving("web", pod.name, serve_web)():
            lab.observe(probe(pod.address), [answered()], True)


@scripted("a new pod does not inherit the probes of the pod that had its address", Setup())
def quiet_reused_address(lab: Lab) -> None:
    old, new = Pod("old", 1, 37), Pod("new", 1, 37)
    with new_pod(old)(), serving("web", old.name, serve_web)():
        lab.observe(probe(old.address), [answered(backend__netns=netns(old.name))], True)
    with new_pod(new)():
        lab.observe(probe(new.address), [failed("dropped", "no-listener", ignored=True, where__netns=netns(new.name))], False)


@scripted("an address that a pod gets late is its own at once, and no longer once it has moved to another node", Setup())
def quiet_moved_address(lab: Lab) -> None:
    address = "10.244.1.38"

    def held_by(pod: Pod) -> Fault:
        return together(ip(pod.name, f"address add {address}/32 dev eth0", f"address delete {address}/32 dev eth0"),
                        route(f"node{pod.node}", f"{address} dev {pod.veth}"))
    lab.observe(probe(), [answered()], True)
    with held_by(WEB)():
        lab.observe(probe(address, process="kubelite"), [answered(kind="probe")], True)
    with held_by(DNS2)(), route("node1", f"{address} via 192.0.2.12")():
        lab.observe(probe(address, 53, path=None, process="kubelite"), [], True)


@scripted("a terminating pod's 503 is ignored, and that of a pod that stays is not", Setup())
def quiet_terminating_pod(lab: Lab) -> None:
    pod = Pod("leaving", 1, 33)
    with new_pod(pod)(), serving("web", pod.name, serve_web)():
        lab.observe(probe(pod.address), [answered()], True)
        with behaves("web", "503")():
            lab.observe(probe(pod.address), [failed("answered", "server-error", ignored=False)], False)
            since = time.time()
            assert not probe(pod.address)()
    lab.expect(since, [failed("answered", "server-error", ignored=True, explanation=has("terminating"))])
