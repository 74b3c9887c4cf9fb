"""Routes, `ip rule`, the sysctls of the IP layer, and kernel-drop."""

from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE, LOCAL_SERVICE6, SERVICE, SERVICE6, WEB
from ..expect import drop_reason, failed, has, netns
from ..faults import NOTHING, Fault, forget_neighbours, ip, route, sysctl, together, without_route
from ..scenario import Lab, Setup, broken, scripted, seen_from
from ..servers import NAME
from ..traffic import dig, probe, query, tcp_queries

NODE1 = seen_from("node1")
NO_DEFAULT_ROUTE = without_route("client", "default via 169.254.1.1")
NO_BLOCK_ROUTE = without_route("node1", "10.244.2.0/24 via 192.0.2.12 proto bird")
NO_BLACKHOLE = without_route("node1", "blackhole 10.244.1.0/24 proto bird")


def rule(words: str, its_route: str = "") -> Fault:
    return together(route("node1", its_route) if its_route else NOTHING,
                    ip("node1", f"rule add priority 5270 {words}", "rule del priority 5270"))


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

broken("no-route-ipv6", "the pod has no IPv6 default route", core=True,
       fault=without_route("client", "default via fe80::1 dev eth0"),
       traffic=query(server=SERVICE6), expect=failed("not-sent", "no-route", evidence__destination=SERVICE6))

broken("no-route-on-node", "the node has no route to the backend", core=True,
       fault=together(NO_BLOCK_ROUTE, without_route("node1", "default via 192.0.2.1")),
       traffic=query(), expect=failed("dropped", "no-route", evidence__destination=DNS2.address, where__netns=netns("node1")))

broken("no-route-reply", "the server has no route back", without_route("dns2", "default via 169.254.1.1"), query(),
       failed("unanswered", "no-route", where__leg="reply", where__netns=netns("dns2")))

broken("missing-pod-route", "the route to the other node's block is gone", NO_BLOCK_ROUTE, dig(), setup=NODE1, core=True,
       expect=failed("left-node", "missing-pod-route", evidence__prefix="0.0.0.0/0", evidence__gateway="192.0.2.1",
                     backend__address=DNS2.address))

broken("missing-pod-route-ipv6", "the same over IPv6, where the router's drop is in view and is not the first link",
       without_route("node1", "fd00:244:2::/64 via 2001:db8::12 proto bird"), query(server=SERVICE6),
       failed("dropped", "missing-pod-route", evidence__prefix="::/0"))

broken("missing-pod-route-local", "a local pod has no route, and no blackhole catches its probe", setup=NODE1,
       fault=together(without_route("node1", f"{WEB.address} dev {WEB.veth}"), NO_BLACKHOLE), traffic=probe(),
       expect=failed("left-node", "missing-pod-route", confidence="observed", explanation=has(WEB.veth)))

broken("policy-route", "a VPN's rule sends queries to the default gateway", setup=NODE1, core=True,
       fault=rule("to 10.244.2.0/24 lookup 52", "default via 192.0.2.1 table 52"), traffic=query(),
       expect=failed("left-node", "policy-route", evidence__table="52", evidence__device="eth0", evidence__rule=has("5270:")))

broken("policy-route-blackhole", "a rule sends a pod's queries to a table with a blackhole",
       rule(f"from {CLIENT.address} iif {CLIENT.veth} lookup 100", "blackhole default table 100"), query(),
       failed("dropped", "policy-route", confidence="observed", evidence__table="100", evidence__type="blackhole"))

broken("policy-route-prohibit", "a rule itself refuses", rule(f"to {DNS2.address} prohibit"), query(),
       failed("dropped", "policy-route", evidence__rule=has("prohibit")))

# Recent kernels pass the rules by until one has been added.
ANY_RULE = rule("fwmark 0x200 lookup 2004")

broken("missing-ip-rule", "the rule that looks up the main table is gone", traffic=query(), core=True, given=ANY_RULE,
       fault=ip("node1", "rule delete priority 32766", "rule add priority 32766 lookup main"),
       expect=failed("dropped", "missing-ip-rule", symptom="no-route", evidence__missing="from all lookup main"))

broken("forwarding-off",  "forwarding is off on one device", sysctl("node2", "net/ipv4/conf/eth0/forwarding", "0"), query(),
       failed("dropped", "forwarding-off", where__netns=netns("node2"), evidence__name="net.ipv4.conf.eth0.forwarding"),
       core=True)

broken("forwarding-off-proxy-arp", "ip_forward is 0, so the query dies in the pod's ARP queue",
       together(sysctl("node1", "net/ipv4/ip_forward", "0"), forget_neighbours("client")), query(),
       failed("dropped", "forwarding-off", where__netns=netns("client"), evidence__name="net.ipv4.ip_forward",
              evidence__link__device=CLIENT.veth))

broken("forwarding-off-ipv6", "IPv6 forwarding is off", sysctl("node2", "net/ipv6/conf/all/forwarding", "0"),
       query(server=SERVICE6), failed("dropped", "forwarding-off", evidence__name="net.ipv6.conf.all.forwarding"))

broken("rp-filter", "the way back to the client is another device", core=True,
       fault=together(sysctl("node2", "net/ipv4/conf/eth0/rp_filter", "1"), route("node2", f"{CLIENT.address} dev {DNS2.veth}")),
       traffic=query(), expect=failed("dropped", "rp-filter", where__device="eth0", where__reason=drop_reason("IP_RPFILTER"),
                                      evidence__name="net.ipv4.conf.eth0.rp_filter", evidence__route__device=DNS2.veth))

broken("kernel-drop", "the query's time to live runs out", sysctl("client", "net/ipv4/ip_default_ttl", "2"), query(), core=True,
       expect=failed("dropped", "kernel-drop", where__netns=netns("node2"), where__function="ip_forward",
                     where__reason=drop_reason("IP_INHDR")))


@scripted("a failed connect to port 53 of a host that is no resolver, as Go makes to sort addresses, is no failure", Setup())
def address_sorting_is_quiet(lab: Lab) -> None:
    with NO_DEFAULT_ROUTE():
        lab.observe(query(server="203.0.113.77"), [], works=False)
