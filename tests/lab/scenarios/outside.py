"""lost-outside and rejected-outside: only node1 is in sight, as on a real cluster."""

from ..cluster import DNS1, DNS2, SERVICE6, Layout
from ..expect import failed, has, netns
from ..faults import dnsmasq_dead, dnsmasq_frozen, iptables
from ..scenario import broken, seen_from
from ..servers import NAME
from ..traffic import dig, query, tcp_queries

NODE1 = seen_from("node1")
FAR_NODE_DROPS = iptables("node2", "-A FORWARD -j DROP")

broken("lost-outside", "the other node drops the query", FAR_NODE_DROPS, dig(), setup=NODE1, core=True,
       expect=failed("left-node", "lost-outside", confidence="inferred", where__device="eth0", where__netns=netns("node1"),
                     evidence__gateway="192.0.2.12", explanation=has("last answered")))

broken("lost-outside-tcp", "the other node drops the SYN", FAR_NODE_DROPS, tcp_queries([NAME]),
       failed("left-node", "lost-outside", dns__transport="tcp"), NODE1)

broken("lost-outside-impatient", "a client that gives up at once still had no answer", dnsmasq_frozen("dns2"),
       query(patience=0.3), failed("left-node", "lost-outside"), NODE1)

broken("lost-outside-wire", "the query is lost past a copying wire", FAR_NODE_DROPS, query(),
       failed("left-node", "lost-outside", where__device="eth0"), seen_from("node1", Layout(wire="copying")))

broken("lost-outside-tunnel", "a firewall between the nodes blocks VXLAN",
       iptables("node2", "-A INPUT -p udp --dport 4789 -j DROP"), query(), setup=seen_from("node1", Layout("copying", "vxlan")),
       expect=failed("left-node", "lost-outside", evidence__tunnel="vxlan", evidence__tunnel_peer="192.0.2.12"))

broken("rejected-outside", "the other node's firewall rejects the query", setup=NODE1, core=True,
       fault=iptables("node2", "-A FORWARD -j REJECT --reject-with icmp-admin-prohibited"), traffic=dig(),
       expect=failed("left-node", "rejected-outside", evidence__rejection__sender="192.0.2.12",
                     evidence__rejection__icmp_code=13))

broken("rejected-outside-ipv6", "the server on the other node has died", dnsmasq_dead("dns2"), query(server=SERVICE6),
       failed("left-node", "rejected-outside", evidence__rejection__sender=DNS2.address6, explanation=has("port unreachable")),
       NODE1)

broken("rejected-outside-reset", "a reset comes back for the SYN", dnsmasq_dead("dns2"), tcp_queries([NAME]),
       failed("left-node", "rejected-outside", evidence__rejection__sender=DNS2.address, explanation=has("reset")), NODE1)

broken("remote-client-dropped", "this node drops a query from another", iptables("node1", "-A FORWARD -p udp -j DROP"),
       query("dns2", DNS1.address), failed("dropped", "firewall-rule", client__netns=None, client__address=DNS2.address), NODE1)
