"""Neighbours, devices, queues, sizes and checksums."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .. import system
from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE, LOCAL_SERVICE6, SERVICE6, Layout, Pod, configure_pod
from ..expect import PRESENT, between, failed, has, netns
from ..faults import Fault, behaves, change, commands, forget_neighbours, ip, nft, sysctl, together, without_route
from ..scenario import Setup, broken
from ..servers import BIG_NAME, LARGE_ANSWER, UPSTREAM
from ..traffic import dig, open_socket, query

FORGET_GATEWAY = forget_neighbours("client")
WRONG_MAC = "02:00:00:00:0b:ad"


def via(address: str, gateway: str) -> Fault:
    return ip("node1", f"route add {address} via {gateway}", f"route del {address}\nneighbour flush {gateway}")


broken("neighbour-failed", "the next hop does not answer ARP", via(DNS2.address, "192.0.2.99"), query(), core=True,
       expect=failed("dropped", "neighbour-failed", where__netns=netns("node1"), evidence__address="192.0.2.99",
                     evidence__device="eth0"))

broken("neighbour-failed-ipv6", "the next hop does not answer neighbour discovery, and the kernel gives up",
       given=sysctl("node1", "net/ipv6/neigh/eth0/retrans_time_ms", "200"), fault=via(DNS2.address6, "2001:db8::99"),
       traffic=query(server=SERVICE6),
       expect=failed("dropped", "neighbour-failed", confidence="observed", evidence__address="2001:db8::99"))

broken("neighbour-failed-no-default-route", "Calico's proxy ARP is silent on a node without a default route",
       together(without_route("node1", "default via 192.0.2.1"), FORGET_GATEWAY), query(),
       failed("dropped", "neighbour-failed", where__netns=netns("client"), explanation=has("no route to 169.254.1.1")))

broken("neighbour-failed-proxy-arp", "proxy ARP is off on the pod's veth",
       together(sysctl("node1", f"net/ipv4/conf/{CLIENT.veth}/proxy_arp", "0"), FORGET_GATEWAY), query(),
       failed("dropped", "neighbour-failed", evidence__sysctl__name=f"net.ipv4.conf.{CLIENT.veth}.proxy_arp"))


@contextmanager
def crowded_neighbour_table() -> Iterator[None]:
    limits = (sysctl(None, f"net/ipv4/neigh/default/gc_thresh{number}", str(2 << number)) for number in (1, 2, 3))
    with together(*limits, FORGET_GATEWAY, forget_neighbours("node1"))(), open_socket("node1", UPSTREAM, socket.SOCK_DGRAM,
                                                                                      1) as caller:
        for host in range(100, 200):
            with suppress(OSError):
                caller.sendto(b"", (f"192.0.2.{host}", 9))
        yield


broken("neighbour-table-full", "the neighbour table is full", crowded_neighbour_table, query(), core=True,
       expect=failed("dropped", "neighbour-table-full", evidence__neighbour_table__gc_thresh3=16,
                     evidence__neighbour_table__gc_thresh1=4))

for suffix, server, address in (("", LOCAL_SERVICE, DNS1.address), ("-ipv6", LOCAL_SERVICE6, DNS1.address6)):
    broken(f"wrong-mac{suffix}", "the node has an old MAC for the DNS pod", traffic=query(server=server), core=not suffix,
           fault=ip("node1", f"neighbour replace {address} lladdr {WRONG_MAC} dev {DNS1.veth}",
                    f"neighbour del {address} dev {DNS1.veth}"),
           expect=failed("dropped", "wrong-mac", where__netns=netns("dns1"), evidence__frame_mac=WRONG_MAC,
                         evidence__mac=PRESENT))


def down(pod: Pod, in_pod: bool) -> Fault:
    where, device = (pod.name, "eth0") if in_pod else ("node1", pod.veth)

    def mend() -> None:
        configure_pod(pod)
        # The kernel takes up to a second to start a device's queue after its carrier returns.
        for place, name in ((pod.name, "eth0"), ("node1", pod.veth)):
            system.wait_for(lambda: "state UP" in system.run(place, f"ip link show {name}"), name)
            system.ip(place, f"neighbour flush dev {name}")
    return change(lambda: system.ip(where, f"link set {device} down"), mend)


broken("link-down", "the DNS pod's own end of its veth is down", down(DNS1, True), query(server=LOCAL_SERVICE), core=True,
       expect=failed("dropped", "link-down", evidence__device="eth0", explanation=has("dns1")))

broken("link-down-host-end", "the node's end is down, so the pod's route is gone and the blackhole is not the first link",
       down(DNS1, False), query(server=LOCAL_SERVICE), failed("dropped", "link-down", evidence__device=DNS1.veth))

broken("link-down-client", "the client's veth is down at the node", down(CLIENT, False), query(),
       failed("dropped", "link-down", evidence__device=CLIENT.veth))

broken("link-down-not-sent", "the client's own device is down", down(CLIENT, True), query(),
       failed("not-sent", "link-down", evidence__device="eth0"))

broken("queue-drop", "a qdisc has no room",
       commands("node1", "tc qdisc add dev eth0 root pfifo limit 0", "tc qdisc del dev eth0 root"),
       query(), failed("dropped", "queue-drop", evidence__device="eth0", evidence__qdisc="pfifo"), core=True)

broken("queue-drop-netem", "netem loses everything",
       commands("node1", "tc qdisc add dev eth0 root netem loss 100%", "tc qdisc del dev eth0 root"), query(),
       failed("dropped", "queue-drop", evidence__qdisc="netem"))

LARGE = behaves("upstream", "large")
broken("too-big", "a large answer may not be fragmented, and the route to the pod has a small MTU", given=LARGE, core=True,
       fault=together(ip("router", "route flush cache", "route flush cache"),
                      ip("node1", f"route replace {CLIENT.address} dev {CLIENT.veth} mtu 1300",
                         f"route replace {CLIENT.address} dev {CLIENT.veth}")),
       traffic=query(server=UPSTREAM),
       expect=failed("dropped", "too-big", where__leg="reply", evidence__mtu=1300, evidence__size=LARGE_ANSWER + 28))

broken("too-big-veth", "the pod's end of its veth has the smaller MTU", given=LARGE,
       fault=ip("client", "link set eth0 mtu 1300", "link set eth0 mtu 1500"), traffic=query(server=UPSTREAM),
       expect=failed("dropped", "too-big", evidence__mtu=1300, evidence__size=LARGE_ANSWER + 28))

broken("too-big-fragments", "only an answer's first fragment gets through",
       nft("node1", "ip cut", "chain early { type filter hook prerouting priority -450; ip frag-off & 0x1fff != 0 drop; }"),
       dig(name=BIG_NAME, options="-t TXT +bufsize=4096"),
       failed("dropped", "too-big", evidence__size=between(3000, 4000), evidence__mtu=1500))


def spoil_checksums(port: int) -> Fault:
    return nft("router", "netdev noise",
               f'chain wire {{ type filter hook ingress device "node1" priority 0; udp dport {port} @th,48,16 set 0x1234; }}')


broken("bad-checksum", "the wire spoils the query's checksum", spoil_checksums(53), query(), setup=Setup(Layout(wire="copying")),
       core=True,
       expect=failed("dropped", "bad-checksum", evidence__checksum="inner", where__netns=netns("dns2")))

broken("bad-checksum-tunnel", "the VXLAN packet's checksum is wrong", spoil_checksums(4789), query(),
       setup=Setup(Layout("copying", "vxlan")),
       expect=failed("dropped", "bad-checksum", evidence__checksum="tunnel", evidence__device="eth0",
                     where__netns=netns("node2")))
