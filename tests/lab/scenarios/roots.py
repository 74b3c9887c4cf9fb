"""Faults whose victim is not the query itself: its ARP or neighbour discovery, or conntrack's view of its flow."""

from ..cluster import CLIENT, DNS1, LOCAL_SERVICE, LOCAL_SERVICE6, SERVICE6, WEB
from ..expect import failed, has, netns
from ..faults import forget_neighbours, iptables, nft, sysctl, together
from ..scenario import broken
from ..servers import NAME
from ..traffic import query, tcp_queries

broken("neighbour-solicitation-dropped", "an ip6tables rule on the node drops the pod's neighbour solicitation", core=True,
       fault=together(iptables("node1", "-A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT",
                               "-A INPUT -p ipv6-icmp --icmpv6-type echo-request -j ACCEPT",
                               f'-A INPUT -i {CLIENT.veth} -m comment --comment "pods stay off the node" -j DROP',
                               program="ip6tables-nft"), forget_neighbours("client")),
       traffic=query(server=SERVICE6),
       expect=failed("dropped", "firewall-rule", symptom="neighbour-failed", evidence__comment="pods stay off the node",
                     evidence__netns=netns("node1"), explanation=has("solicitation")))

broken("neighbour-advertisement-dropped", "a chain's policy drops a pod's neighbour advertisement to the node",
       fault=together(nft("node1", "ip6 strict", """chain input { type filter hook input priority 0; policy drop;
                                                                  icmpv6 type nd-neighbor-solicit accept
                                                                  iifname != "cali-dns1" accept; }"""),
                      forget_neighbours("node1")),
       traffic=query(server=LOCAL_SERVICE6),
       expect=failed("dropped", "firewall-policy", symptom="neighbour-failed", explanation=has("advertisement")))

broken("arp-request-dropped", "an arptables rule on the node drops the pod's ARP request", core=True,
       fault=together(iptables("node1", f"-A INPUT -i {WEB.veth} -j DROP", "-A INPUT --opcode Reply -j DROP",
                               f"-A INPUT -i {CLIENT.veth} -d 169.254.1.1 --opcode Request -j DROP", program="arptables-nft"),
                      forget_neighbours("client")),
       traffic=query(),
       expect=failed("dropped", "firewall-rule", symptom="neighbour-failed", evidence__family="arp", evidence__chain="INPUT",
                     explanation=has("ARP request for 169.254.1.1")))

broken("arp-reply-dropped", "a chain's policy drops a pod's ARP reply to the node", traffic=query(server=LOCAL_SERVICE),
       fault=together(nft("node1", "arp strict", """chain input { type filter hook input priority 0; policy drop;
                                                                  arp operation request accept
                                                                  iifname != "cali-dns1" accept; }"""),
                      forget_neighbours("node1")),
       expect=failed("dropped", "firewall-policy", symptom="neighbour-failed", explanation=has("ARP reply")))

broken("arp-ignored", "a pod has inherited arp_ignore=2, and ignores the node", traffic=query(server=LOCAL_SERVICE),
       # The pod would confirm its gateway five seconds after the healthy query, and so tell the node its address.
       fault=together(sysctl("dns1", "net/ipv4/conf/all/arp_ignore", "2"), forget_neighbours("dns1"), forget_neighbours("node1")),
       expect=failed("dropped", "neighbour-failed", evidence__sysctl__name="net.ipv4.conf.all.arp_ignore"))

DROP_INVALID = iptables("dns1", "-A INPUT -m conntrack --ctstate INVALID -j DROP")
NOTRACK = ("-A PREROUTING -p tcp --dport 53 -j NOTRACK", "-A OUTPUT -p tcp --sport 53 -j NOTRACK")

broken("conntrack-invalid", "a raw ACCEPT ahead of NOTRACK tracks a TCP query but not its reply", core=True,
       given=together(DROP_INVALID, iptables("dns1", *NOTRACK, table="raw")),
       fault=iptables("dns1", "-A PREROUTING -p tcp -j ACCEPT", *NOTRACK, table="raw"),
       traffic=tcp_queries([NAME], DNS1.address, patience=0.5),
       expect=failed("dropped", "conntrack-invalid", symptom="firewall-rule", evidence__chain="INPUT",
                     evidence__rule__verdict="notrack", explanation=has("other direction")))
