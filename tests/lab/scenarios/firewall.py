"""firewall-rule and firewall-policy, in each engine."""

import re

from ..cluster import CLIENT, DNS2, SERVICE6, Layout
from ..expect import PRESENT, answered, drop_reason, failed, has, netns
from ..faults import iptables, nft
from ..scenario import Lab, Setup, broken, scripted
from ..servers import NAME
from ..system import run
from ..traffic import dig, getaddrinfo, query, tcp_queries

DROP_QUERIES = '-A FORWARD -p udp --dport 53 -m comment --comment "lock down egress" -j DROP'
FORWARD_CHAIN = "chain gate { type filter hook forward priority 0; %s\n}"


def rule(**fields: object) -> dict[str, object]:
    return failed("dropped", "firewall-rule", evidence__kind="rule", **fields)


broken("firewall-rule", "an iptables rule on the node drops queries", iptables("node1", DROP_QUERIES), dig(), core=True,
       expect=rule(confidence="observed", evidence__engine="nft", evidence__table="filter", evidence__chain="FORWARD",
                   evidence__comment="lock down egress", where__leg="request", where__netns=netns("node1"),
                   where__device=CLIENT.veth, where__function=PRESENT, where__reason=drop_reason("NETFILTER_DROP"),
                   backend__address=DNS2.address))

broken("firewall-rule-reply", "a rule on the server's node drops answers",
       iptables("node2", "-A FORWARD -p udp --sport 53 -j DROP"), query(),
       rule(where__leg="reply", where__netns=netns("node2"), dns__rcode="NOERROR"))

broken("firewall-rule-reject", "a rule in a chain of its own rejects queries", core=True,
       fault=iptables("node1", ":GUARD -", "-A FORWARD -j GUARD", "-A GUARD -p tcp -j DROP", "-A GUARD -p udp -j REJECT"),
       traffic=query(), expect=rule(confidence="observed", evidence__chain="GUARD", evidence__verdict="reject"))

broken("firewall-rule-in-pod", "a rule in the client's own namespace drops queries",
       iptables("client", "-A OUTPUT -p udp -j DROP"), query(),
       rule(evidence__chain="OUTPUT", where__netns=netns("client"), confirm=has("nsenter --net=/run/netns/client")))

# Such a match is on the kernel's heap, whose addresses begin otherwise with five-level paging.
broken("firewall-rule-xt-match", "a rule that begins with an xt match drops queries", core=True, traffic=query(),
       fault=iptables("node1", "-A FORWARD -m conntrack --ctstate NEW -j DROP"),
       expect=rule(confidence="observed", evidence__chain="FORWARD", evidence__handle=PRESENT))
broken("firewall-rule-raw", "a rule drops queries before conntrack and NAT",
       iptables("node1", "-A PREROUTING -p udp -j DROP", table="raw"), query(),
       rule(evidence__table="raw", evidence__chain="PREROUTING"))

broken("firewall-rule-ipv6", "an ip6tables rule drops queries", iptables("node1", DROP_QUERIES, program="ip6tables-nft"),
       query(server=SERVICE6), rule(evidence__family="ip6", evidence__comment="lock down egress"))

broken("firewall-rule-tcp", "a rule drops a DNS connection's SYN", iptables("node1", "-A FORWARD -p tcp -j DROP"),
       tcp_queries([NAME]), rule(dns__transport="tcp", dns__name=None, explanation=has("SYN")))

broken("firewall-rule-tcp-data", "a rule lets the handshake through and drops the query",
       iptables("node1", "-A FORWARD -p tcp --dport 53 --tcp-flags PSH PSH -j DROP"), tcp_queries([NAME]),
       rule(dns__transport="tcp", dns__name=NAME, where__leg="request"))

broken("firewall-rule-tcp-reset", "a rule answers the SYN with a reset",
       iptables("node1", "-A FORWARD -p tcp --dport 53 -j REJECT --reject-with tcp-reset"), tcp_queries([NAME]),
       rule(evidence__verdict="reject"))

broken("firewall-rule-nft", "a native nftables rule rejects queries",
       nft("node1", "inet guard", FORWARD_CHAIN % 'udp dport 53 reject comment "no dns"'), query(),
       rule(confidence="observed", evidence__family="inet", evidence__table="guard", evidence__chain="gate",
            evidence__comment="no dns"))

broken("firewall-rule-verdict-map", "an nftables verdict map drops queries",
       nft("node1", "ip guard", FORWARD_CHAIN % "udp dport vmap { 53 : drop, 123 : accept }"), query(),
       rule(evidence__table="guard", evidence__chain="gate", evidence__handle=PRESENT))

broken("firewall-rule-legacy", "an iptables-legacy rule drops queries", core=True,
       fault=iptables("node1", ":GUARD -", "-A FORWARD -j GUARD", "-A GUARD -p tcp -j DROP",
                      DROP_QUERIES.replace("FORWARD", "GUARD"), program="iptables-legacy"), traffic=query(),
       expect=rule(confidence="inferred", evidence__engine="legacy", evidence__table="filter", evidence__chain="GUARD",
                   evidence__number=2, evidence__comment="lock down egress"))

broken("firewall-rule-legacy-ipv6", "an ip6tables-legacy rule drops queries",
       iptables("node1", DROP_QUERIES, program="ip6tables-legacy"), query(server=SERVICE6),
       rule(evidence__engine="legacy", evidence__chain="FORWARD", evidence__number=1))

broken("firewall-rule-past-wire", "a rule drops queries after a wire has copied them", iptables("node2", DROP_QUERIES),
       query(), rule(client__netns=netns("client"), where__netns=netns("node2")), Setup(Layout(wire="copying")), core=True)

broken("firewall-rule-tunnel", "the far node drops VXLAN before opening it",
       iptables("node2", "-A INPUT -p udp --dport 4789 -j DROP"), query(), setup=Setup(Layout("copying", "vxlan")),
       expect=rule(dns__name=NAME, evidence__chain="INPUT", where__netns=netns("node2"), fix=has("vxlan")))

broken("firewall-policy", "FORWARD's policy is DROP, as Docker leaves it", core=True,
       fault=iptables("node1", ":FORWARD DROP", "-A FORWARD -p tcp -j DROP", "-A FORWARD -p icmp -j ACCEPT"), traffic=dig(),
       expect=failed("dropped", "firewall-policy", confidence="observed", evidence__engine="nft", evidence__table="filter",
                     evidence__chain="FORWARD", evidence__handle=None))

broken("firewall-policy-nft", "a native nftables chain's policy drops queries",
       nft("node1", "inet guard", FORWARD_CHAIN % "policy drop;"), query(server=SERVICE6),
       failed("dropped", "firewall-policy", evidence__table="guard", evidence__chain="gate"))

broken("firewall-policy-legacy", "iptables-legacy's policy drops what iptables-nft accepts",
       iptables("node1", ":FORWARD DROP", "-A FORWARD -p tcp -j DROP", program="iptables-legacy"), query(),
       failed("dropped", "firewall-policy", evidence__engine="legacy", evidence__table="filter", evidence__chain="FORWARD"))

broken("firewall-rule-under-policy", "a rule drops queries in a chain whose policy is DROP too",
       iptables("node1", ":FORWARD DROP", DROP_QUERIES), query(), rule(evidence__comment="lock down egress"))


@scripted("the handle is the one that nft lists, among many rules like it", Setup())
def firewall_rule_handle(lab: Lab) -> None:
    others = [f"-A FORWARD -p udp --dport {port} -j DROP" for port in range(1000, 1050)]
    lab.observe(query(), [answered()], works=True)
    with iptables("node1", *others, DROP_QUERIES, *others)():
        record, = lab.observe(query(patience=0.2), [rule()], works=False)
        handles = re.findall(r"dport 53 .* handle (\d+)", run("node1", record["confirm"]))
    assert handles == [str(record["evidence"][0]["handle"])], (handles, record["evidence"])


@scripted("the C library's second try is tied to its first", Setup(), core=True)
def retries(lab: Lab) -> None:
    lab.observe(getaddrinfo(), [answered(retry_of=None)] * 2, works=True)
    with iptables("node1", DROP_QUERIES)():
        records = lab.observe(getaddrinfo(), [rule(dns__type=kind) for kind in ("A", "AAAA", "A", "AAAA")], works=False)
    assert [each["retry_of"] for each in records] == [None, None, records[0]["id"], records[1]["id"]], records


@scripted("a TCP loss that retransmission repairs in time is no failure", Setup())
def tcp_loss_repaired(lab: Lab) -> None:
    first_only = "-A FORWARD -p tcp --dport 53 --tcp-flags PSH PSH -m statistic --mode nth --every 99 --packet 0 -j DROP"
    with iptables("node1", first_only)():
        lab.observe(tcp_queries([NAME]), [answered(dns__name=NAME)], works=True)
        assert re.search(r"^ +1 .*DROP", run("node1", "iptables-nft -nvL FORWARD"), re.MULTILINE), "nothing was dropped"
