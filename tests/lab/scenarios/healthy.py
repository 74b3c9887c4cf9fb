"""Working DNS is followed from socket to socket, and gives no finding."""

from ..cluster import (ALT, ALT_PORT, ALT_SERVICE, CLIENT, DNS1, DNS2, LOCAL_SERVICE, SERVICE, SERVICE6, Layout)
from ..expect import PRESENT, answered, has, netns
from ..scenario import Lab, Setup, healthy, scripted, seen_from
from ..servers import BIG_NAME, NAME, OUTSIDE_NAME, UPSTREAM
from ..traffic import dig, getaddrinfo, query, tcp_queries

COPYING = Layout(wire="copying")
MANY_NAMES = [f"n{number}.cluster.local" for number in range(20)]

healthy("healthy", "dig asks a Service whose pod is on the other node", dig(), core=True,
        expect=answered(kind="dns", dns__name=NAME, dns__type="A", dns__transport="udp", dns__rcode="NOERROR",
                        client__address=CLIENT.address, client__netns=netns("client"), client__process="dig",
                        target__address=SERVICE, backend__address=DNS2.address, backend__netns=netns("dns2"),
                        where__leg="reply", where__netns=netns("client"), hops__conntrack="new", retry_of=None))

healthy("healthy-ipv6", "the same over IPv6", dig(server=SERVICE6), core=True,
        expect=answered(client__address=CLIENT.address6, target__address=SERVICE6, backend__address=DNS2.address6))

healthy("healthy-libc", "the C library asks for A and AAAA from one socket", getaddrinfo(), core=True,
        expect=[answered(dns__type="A", client__process="getent", retry_of=None), answered(dns__type="AAAA", retry_of=None)])

healthy("healthy-nxdomain", "a name that does not exist is no failure", query(name="nothing.cluster.local"),
        expect=answered(dns__rcode="NXDOMAIN"))

healthy("healthy-other-port", "the Service's pod listens on port 5353", query(server=ALT_SERVICE), core=True,
        expect=answered(target__port=53, backend__address=ALT.address, backend__port=ALT_PORT))

healthy("healthy-other-port-tcp", "the same over TCP", tcp_queries([NAME], ALT_SERVICE),
        expect=answered(dns__transport="tcp", target__port=53, backend__port=ALT_PORT))

healthy("healthy-from-node", "a process on the node itself asks the Service", query("node1"),
        expect=answered(client__netns=netns("node1"), target__address=SERVICE, backend__address=DNS2.address))

healthy("healthy-loopback", "a DNS pod asks itself", query("dns1", "127.0.0.1"),
        expect=answered(client__netns=netns("dns1"), backend__netns=netns("dns1"), hops__device="lo"))

healthy("healthy-upstream", "dnsmasq forwards a query through SNAT", query(name=OUTSIDE_NAME), core=True,
        expect=[answered(target__address=SERVICE),
                answered(client__process="dnsmasq", client__address=DNS2.address, target__address=UPSTREAM,
                         hops__src=has("192.0.2.12:"))])

healthy("healthy-tcp", "dig over TCP", dig(options="+tcp"), core=True,
        expect=answered(dns__name=NAME, dns__transport="tcp", dns__rcode="NOERROR", client__process="dig",
                        backend__address=DNS2.address))

healthy("healthy-tcp-ipv6", "DNS over TCP and IPv6", tcp_queries([NAME], SERVICE6),
        expect=answered(dns__name=NAME, dns__transport="tcp", backend__address=DNS2.address6))

healthy("healthy-tcp-pipelined", "twenty queries in one segment", tcp_queries(MANY_NAMES),
        expect=[answered(dns__name=name, dns__rcode="NXDOMAIN") for name in MANY_NAMES])

healthy("healthy-tcp-split", "queries and answers cut across segments", tcp_queries(["a.test", "b.test"], UPSTREAM, piece=7),
        expect=[answered(dns__name="a.test"), answered(dns__name="b.test")], core=True)

healthy("healthy-fragments", "an answer larger than the MTU", dig(name=BIG_NAME, options="-t TXT +bufsize=4096"),
        expect=answered(dns__type="TXT", dns__transport="udp"))

healthy("healthy-fragments-ipv6", "the same over IPv6", dig(server=SERVICE6, name=BIG_NAME, options="-t TXT +bufsize=4096"),
        expect=answered(dns__type="TXT", dns__transport="udp"))

healthy("healthy-truncated", "a truncated answer, asked again over TCP", dig(name=BIG_NAME, options="-t TXT +bufsize=512"),
        expect=[answered(dns__transport="udp"), answered(dns__transport="tcp")])

healthy("healthy-one-node", "the server's node is out of sight", query(), setup=seen_from("node1"), core=True,
        expect=answered(backend__address=DNS2.address, backend__netns=None, hops__device="eth0"))

healthy("healthy-remote-client", "a query arrives from another node", query("dns2", DNS1.address), setup=seen_from("node1"),
        expect=answered(client__address=DNS2.address, client__netns=None, backend__netns=netns("dns1"),
                        where__device="eth0"), core=True)

healthy("healthy-remote-client-tcp", "the same over TCP", dig("dns2", DNS1.address, options="+tcp"), setup=seen_from("node1"),
        expect=answered(client__netns=None, dns__name=NAME, dns__transport="tcp"))

for suffix, layout in (("wire", COPYING), ("vxlan", Layout("copying", "vxlan")), ("ipip", Layout(overlay="ipip")),
                       ("bridge", Layout(pods="bridged"))):
    whole_path = answered(client__netns=netns("client"), backend__netns=netns("dns2"),
                          hops__tunnel=None if layout.overlay == "none" else layout.overlay)
    healthy(f"healthy-{suffix}", f"A and AAAA across {suffix}", getaddrinfo(), [whole_path] * 2, Setup(layout),
            core=layout == COPYING)
    healthy(f"healthy-{suffix}-tcp", f"pipelined TCP across {suffix}", tcp_queries(MANY_NAMES, piece=300),
            [whole_path] * len(MANY_NAMES), Setup(layout), core=layout == COPYING)
    healthy(f"healthy-{suffix}-large", f"an answer of several segments across {suffix}",
            dig(name=BIG_NAME, options="-t TXT +tcp"), whole_path, Setup(layout))
    healthy(f"healthy-{suffix}-remote-client", f"a query from another node across {suffix}", query("dns2", DNS1.address),
            answered(client__netns=None, backend__netns=netns("dns1")), seen_from("node1", layout))

healthy("healthy-bridge-local", "client and server on one bridge", query(server=DNS1.address),
        setup=Setup(Layout(pods="bridged")),
        expect=answered(backend__netns=netns("dns1"), hops__device=DNS1.veth))


@scripted("every step of the path is reported, in order", Setup())
def whole_path_in_order(lab: Lab) -> None:
    record, = lab.observe(query(server=LOCAL_SERVICE), [answered(hops__offset_us=PRESENT)], works=True)
    steps = [(hop["step"], hop["device"]) for hop in record["hops"] if not hop["step"].startswith("tc-")
             and hop["step"] != "neighbour"]

    def crossing(source: str, destination: str) -> list[tuple[str, str | None]]:
        return [("send", "eth0"), ("transmit", "eth0"), ("receive", source), ("forward", destination),
                ("transmit", destination), ("receive", "eth0"), ("deliver", None)]
    assert steps == crossing(CLIENT.veth, DNS1.veth) + crossing(DNS1.veth, CLIENT.veth), steps
    offsets = [hop["offset_us"] for hop in record["hops"]]
    assert offsets == sorted(offsets) and offsets[-1] == record["latency_us"], offsets
