"""blackhole-route, no-route and kernel-drop."""

from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE, LOCAL_SERVICE6, SERVICE, SERVICE6
from ..expect import PRESENT, drop_reason, failed, has, netns
from ..faults import commands, ip, route, sysctl, together, without_route
from ..scenario import Lab, Setup, broken, scripted
from ..servers import NAME
from ..traffic import dig, query, tcp_queries

NO_DEFAULT_ROUTE = without_route("client", "default via 169.254.1.1")

broken("blackhole-route", "the DNS pod's route is gone, and its block's blackhole takes the query", core=True,
       fault=without_route("node1", f"{DNS1.address} dev {DNS1.veth}"), traffic=dig(server=LOCAL_SERVICE),
       expect=failed("dropped", "blackhole-route", evidence__prefix="10.244.1.0/24", evidence__protocol="bird",
                     evidence__type="blackhole", where__netns=netns("node1"), backend__address=DNS1.address))

broken("blackhole-route-ipv6", "the same over IPv6", without_route("node1", f"{DNS1.address6} dev {DNS1.veth}"),
       query(server=LOCAL_SERVICE6), failed("dropped", "blackhole-route", evidence__prefix="fd00:244:1::/64"))

for kind in ("unreachable", "prohibit"):
    broken(f"blackhole-route-{kind}", f"a route of type {kind} matches", route("node1", f"{kind} {DNS2.address}"), query(),
           failed("dropped", "blackhole-route", evidence__type=kind, evidence__prefix=f"{DNS2.address}/32"))

broken("blackhole-route-reply", "the answer meets a blackhole", route("node2", f"blackhole {CLIENT.address}"), query(),
       failed("dropped", "blackhole-route", where__leg="reply", where__netns=netns("node2")))

broken("blackhole-route-not-sent", "the sender's own namespace has the blackhole", route("client", f"blackhole {SERVICE}"),
       query(connect=False), failed("not-sent", "blackhole-route", where__netns=netns("client"), dns__name=None))

broken("no-route", "the pod has no default route, so dig cannot even send", NO_DEFAULT_ROUTE, dig(), core=True,
       expect=failed("not-sent", "no-route", client__process="dig", client__netns=netns("client"),
                     evidence__destination=SERVICE, where__reason="ENETUNREACH"))

broken("no-route-tcp", "a TCP connect finds no route", NO_DEFAULT_ROUTE, tcp_queries([NAME]),
       failed("not-sent", "no-route", dns__transport="tcp"))

broken("no-route-ipv6", "the pod has no IPv6 default route", without_route("client", "default via fe80::1 dev eth0"),
       query(server=SERVICE6), failed("not-sent", "no-route", evidence__destination=SERVICE6))

broken("no-route-on-node", "the node has no route to the backend", core=True,
       fault=together(without_route("node1", "10.244.2.0/24 via 192.0.2.12"), without_route("node1", "default via 192.0.2.1")),
       traffic=query(), expect=failed("dropped", "no-route", evidence__destination=DNS2.address, where__netns=netns("node1")))

broken("no-route-reply", "the server has no route back", without_route("dns2", "default via 169.254.1.1"), query(),
       failed("unanswered", "no-route", where__leg="reply", where__netns=netns("dns2")))

broken("kernel-drop", "the reverse-path check drops the query", core=True,
       fault=together(sysctl("node2", "net/ipv4/conf/eth0/rp_filter", "1"), route("node2", f"{CLIENT.address} dev {DNS2.veth}")),
       traffic=query(), expect=failed("dropped", "kernel-drop", where__netns=netns("node2"), where__device="eth0",
                                      where__function=has("ip_rcv_finish"), where__reason=drop_reason("IP_RPFILTER")))

broken("kernel-drop-forwarding-off", "forwarding is off, which is not a blackhole though its error is the same",
       sysctl("node2", "net/ipv4/conf/eth0/forwarding", "0"), query(),
       failed("dropped", "kernel-drop", where__netns=netns("node2")))

broken("kernel-drop-neighbour", "the next hop does not answer ARP",
       ip("node1", f"route add {DNS2.address} via 192.0.2.99", f"route del {DNS2.address}\nneighbour flush 192.0.2.99"),
       query(), failed("dropped", "kernel-drop", where__netns=netns("node1"), explanation=has("192.0.2.99")))

broken("kernel-drop-queue", "a qdisc drops everything",
       commands("node1", "tc qdisc add dev eth0 root pfifo limit 0", "tc qdisc del dev eth0 root"), query(),
       failed("dropped", "kernel-drop", where__netns=netns("node1"), where__function=PRESENT))


@scripted("a failed connect to port 53 of a stranger, as Go makes to sort addresses, is no failure", Setup())
def address_sorting_is_quiet(lab: Lab) -> None:
    with NO_DEFAULT_ROUTE():
        lab.observe(query(server="203.0.113.77"), [], works=False)
