"""Conntrack's limits, and translations that are missing."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from .. import messages
from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE, MASQUERADE, WEB, Layout
from ..expect import answered, failed, has, netns
from ..faults import commands, ip, nft, route, sysctl, together
from ..packet_queue import PacketQueue
from ..scenario import Lab, Setup, broken, scripted, seen_from
from ..servers import NAME, OUTSIDE_NAME, UPSTREAM, WEB_PORT
from ..system import run
from ..traffic import attempt, open_socket, query, tcp_queries

BRIDGED = Setup(Layout(pods="bridged"))
NO_BRIDGE_NETFILTER = sysctl("node1", "net/bridge/bridge-nf-call-iptables", "0")
EXEMPT_UPSTREAM = commands("node1", f"iptables-nft -t nat -I POSTROUTING -d {UPSTREAM} -j RETURN",
                           "iptables-nft -t nat -D POSTROUTING 1")


@contextmanager
def full_table() -> Iterator[None]:
    """Of open connections, since unanswered datagrams would be evicted."""
    with ExitStack() as stack:
        run("node1", "conntrack -F")
        for _ in range(4):
            stack.enter_context(open_socket("node1", WEB.address, socket.SOCK_STREAM, 5)).connect((WEB.address, WEB_PORT))
        stack.enter_context(sysctl(None, "net/netfilter/nf_conntrack_max", "4")())
        yield


broken("conntrack-full", "the conntrack table is full", full_table, query(), core=True,
       expect=failed("dropped", "conntrack-full", where__netns=netns("node1"), evidence__limit=4, evidence__count=4))


@scripted("two pods get the same port from MASQUERADE at the same moment", Setup(), core=True)
def conntrack_race(lab: Lab) -> None:
    def ask_together(ports: tuple[int, int]) -> bool:
        with ExitStack() as stack:
            clients = [stack.enter_context(open_socket(pod.name, UPSTREAM, socket.SOCK_DGRAM, 0.7)) for pod in (CLIENT, WEB)]
            for client, port in zip(clients, ports):
                client.bind(("", port))
                client.sendto(messages.question(OUTSIDE_NAME, port), (UPSTREAM, 53))
            queue.release(2)
            answers = attempt(lambda: [client.recv(4096) for client in clients])()
        return answers

    run("node1", "conntrack -F")
    # The queue holds both after NAT and before insertion, as two CPUs may.
    with nft("node1", "ip race", """chain translate { type nat hook postrouting priority 90; udp dport 53 masquerade; }
                                    chain hold { type filter hook postrouting priority 200; udp dport 53 queue num 0; }""")(), \
            closing(PacketQueue("node1")) as queue:
        lab.observe(lambda: ask_together((23000, 23001)), [answered()] * 2, True)
        winner, loser = lab.observe(lambda: ask_together((23002, 23002)),
                                    [answered(), failed("dropped", "conntrack-race", explanation=has(CLIENT.address))], False)
    assert winner["id"] in loser["caused_by"], loser


broken("not-masqueraded", "the resolver is exempt from outgoing NAT", EXEMPT_UPSTREAM, query("dns1", UPSTREAM, OUTSIDE_NAME),
       failed("left-node", "not-masqueraded", explanation=has(DNS1.address), evidence__prefix="0.0.0.0/0"), seen_from("node1"),
       core=True)

broken("not-masqueraded-rule-gone", "the node's only masquerade rule is deleted", traffic=query("web", UPSTREAM, OUTSIDE_NAME),
       fault=commands("node1", f"iptables-nft -t nat {MASQUERADE.replace('-A', '-D')}", f"iptables-nft -t nat {MASQUERADE}"),
       expect=failed("left-node", "not-masqueraded", explanation=has("earlier")), setup=seen_from("node1"))

broken("not-masqueraded-in-view", "the same, where the resolver's want of a route back is in view and is not the first link",
       EXEMPT_UPSTREAM, query("dns1", UPSTREAM, OUTSIDE_NAME), failed("unanswered", "not-masqueraded"))

broken("reply-not-translated", "bridged frames bypass netfilter", NO_BRIDGE_NETFILTER, query(server=LOCAL_SERVICE), setup=BRIDGED,
       expect=failed("dropped", "reply-not-translated", evidence__link__device="cni0", where__netns=netns("client"),
                     evidence__name="net.bridge.bridge-nf-call-iptables", evidence__value=0))

broken("reply-not-translated-unconnected", "the same for a socket like musl's, which gets the answer and must ignore it",
       NO_BRIDGE_NETFILTER, query(server=LOCAL_SERVICE, connect=False), failed("answered", "reply-not-translated"), BRIDGED,
       still_works=True)

broken("reply-not-translated-tcp", "the same over TCP", NO_BRIDGE_NETFILTER, tcp_queries([NAME], LOCAL_SERVICE),
       failed("dropped", "reply-not-translated", dns__transport="tcp"), BRIDGED)

broken("rp-filter-bridge", "the reverse-path check drops a translated frame inside br_netfilter", traffic=query(), setup=BRIDGED,
       fault=together(sysctl("node1", "net/ipv4/conf/cni0/rp_filter", "1"), route("node1", f"{CLIENT.address} via 192.0.2.1")),
       expect=failed("dropped", "rp-filter", evidence__name="net.ipv4.conf.cni0.rp_filter"))

broken("wrong-mac-off-the-bridge", "the pod's veth has left its bridge", traffic=query(server=DNS2.address), setup=BRIDGED,
       fault=ip("node1", f"link set {CLIENT.veth} nomaster", f"link set {CLIENT.veth} master cni0"),
       expect=failed("dropped", "wrong-mac", fix=has("cni0")))

broken("hairpin-off", "a DNS pod's Service chooses the pod itself, and its bridge port has hairpin off", setup=BRIDGED,
       given=together(commands("node1", f"bridge link set dev {DNS1.veth} hairpin on", "true"),
                      nft("node1", "ip hairpin",
                          "chain out { type nat hook postrouting priority 90; udp dport 53 masquerade; }")),
       traffic=query("dns1", LOCAL_SERVICE), fault=commands("node1", f"bridge link set dev {DNS1.veth} hairpin off", "true"),
       expect=failed("dropped", "hairpin-off", evidence__device=DNS1.veth, evidence__bridge="cni0"))
