"""no-listener, server-silent, server-error and slow-answer; and answers that nobody waits for."""

from ..cluster import DNS2, SERVICE6
from ..expect import between, drop_reason, failed, has, netns, without_verdict
from ..faults import behaves, commands, dnsmasq_dead, dnsmasq_frozen, iptables
from ..scenario import broken
from ..servers import NAME, OUTSIDE_NAME, UPSTREAM
from ..traffic import dig, query, tcp_queries

broken("no-listener", "the DNS server has died", dnsmasq_dead("dns2"), dig(), core=True,
       expect=failed("dropped", "no-listener", where__netns=netns("dns2"), where__reason=drop_reason("NO_SOCKET"),
                     explanation=has(f"{DNS2.address}:53")))

broken("no-listener-tcp", "the same over TCP and IPv6", dnsmasq_dead("dns2"), tcp_queries([NAME], SERVICE6),
       failed("dropped", "no-listener", dns__transport="tcp", where__netns=netns("dns2")))

broken("no-listener-wrong-port", "NAT sends queries to a port next to the server's",
       iptables("dns2", "-A PREROUTING -p udp -j REDIRECT --to-ports 54", table="nat"), query(),
       failed("dropped", "no-listener", backend__port=54, evidence__port=53, evidence__process="dnsmasq"))

broken("server-silent", "the DNS server is frozen", dnsmasq_frozen("dns2"), dig(), core=True,
       expect=failed("unanswered", "server-silent", confidence="observed", backend__process="dnsmasq",
                     where__netns=netns("dns2")))

broken("server-silent-tcp", "the server takes the connection and the query, and says nothing", behaves("upstream", "silent"),
       tcp_queries([NAME], UPSTREAM), failed("unanswered", "server-silent", dns__name=NAME, backend__process="upstream"))

broken("server-silent-upstream", "dnsmasq's own query gets no answer", behaves("upstream", "silent"),
       query(name=OUTSIDE_NAME), healthy_count=2,
       expect=[failed("unanswered", "server-silent", backend__process="dnsmasq"),
               failed("unanswered", "server-silent", client__process="dnsmasq", backend__address=UPSTREAM)])

broken("server-error", "the server answers SERVFAIL", behaves("upstream", "servfail"), dig(server=UPSTREAM), core=True,
       expect=failed("answered", "server-error", dns__rcode="SERVFAIL", explanation=has("SERVFAIL")))

broken("slow-answer", "the server takes more than a second", behaves("upstream", "slow"), dig(server=UPSTREAM), core=True,
       expect=failed("answered", "slow-answer", latency_us=between(1.2e6, 2e6), explanation=has("inside the server")),
       still_works=True)

broken("slow-answer-too-late", "the slow answer finds the client gone", behaves("upstream", "slow"),
       query(server=UPSTREAM, patience=0.5), failed("dropped", "slow-answer", explanation=has("had given up")))

broken("abandoned", "the answer is in good time, but the client has closed already",
       commands("node2", "tc qdisc add dev eth0 root netem delay 600ms", "tc qdisc del dev eth0 root"),
       query(patience=0.3), without_verdict("abandoned", dns__rcode="NOERROR"), core=True)
