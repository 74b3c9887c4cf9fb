"""Public reports with a known root, each rebuilt as one fault. docs/testing.md lists them."""

import socket
from collections.abc import Callable

from .. import messages
from ..cluster import ALT, CLIENT, DNS1, DNS2, LOCAL_SERVICE, WEB, Pod
from ..expect import failed, has, netns
from ..faults import Fault, commands, forget_neighbours, ip, iptables, new_pod, nft, serving, sysctl, together, without_route
from ..scenario import broken
from ..servers import OUTSIDE_NAME, UPSTREAM
from ..traffic import probe, query
from ..tunnels import FLANNEL, NODE2_MAC
from .nat import BRIDGED
from .routing import ANY_RULE, NODE1

ASK_UPSTREAM = query("dns1", UPSTREAM, OUTSIDE_NAME)

broken("kubeadm-1056", "firewalld's last rule rejects what CoreDNS forwards", traffic=ASK_UPSTREAM, setup=NODE1,
       fault=iptables("node1", "-A FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT",
                      "-A FORWARD -j REJECT --reject-with icmp-host-prohibited", "-A FORWARD -s 10.244.0.0/16 -j ACCEPT"),
       expect=failed("dropped", "firewall-rule", evidence__chain="FORWARD", evidence__verdict="reject"))

CLOUD_RESOLVER = "100.100.2.136"

broken("tailscale-12555", "a VPN's rule drops the answers of a resolver in 100.64.0.0/10", setup=NODE1,
       given=nft("router", "ip cloud", "chain in { type nat hook prerouting priority -100; "
                                       f"ip daddr {CLOUD_RESOLVER} dnat to {UPSTREAM}; }}"),
       fault=iptables("node1", ":ts-input -", "-A INPUT -j ts-input", "-A ts-input -s 100.115.92.0/23 ! -i tailscale0 -j RETURN",
                      "-A ts-input -s 100.64.0.0/10 ! -i tailscale0 -j DROP"),
       traffic=query("node1", CLOUD_RESOLVER, OUTSIDE_NAME),
       expect=failed("dropped", "firewall-rule", evidence__chain="ts-input", where__leg="reply"))


def new_mac(device: str, before: str, after: str, then: str = "") -> Fault:
    return ip("node1", f"link set {device} address {after}\n{then}", f"link set {device} address {before}\n{then}")


EKS = Pod("eks", 1, 21)

broken("vpc-cni-2103", "udev changes a veth's MAC after the plugin has fixed it in the pod", setup=NODE1,
       given=together(new_pod(EKS), new_mac(EKS.veth, "2:0:0:0:0:a1", "2:0:0:0:0:a1"),
                      ip(EKS.name, "neighbour replace 169.254.1.1 dev eth0 lladdr 2:0:0:0:0:a1", "")),
       fault=new_mac(EKS.veth, "2:0:0:0:0:a1", "2:0:0:0:0:a2"), traffic=query(EKS.name),
       expect=failed("dropped", "wrong-mac", evidence__device=EKS.veth, fix=has("recreate the pod")))

broken("clearlinux-904", "flannel.1 gets another MAC, and the other nodes keep the old one", setup=NODE1, given=FLANNEL,
       fault=new_mac("flannel.1", "66:0:0:0:0:1", "66:0:0:0:0:9",
                     f"neighbour replace 10.244.2.254 lladdr {NODE2_MAC} dev flannel.1"),
       traffic=query("dns2", DNS1.address),
       expect=failed("dropped", "wrong-mac", evidence__device="flannel.1", fix=has("restart the network plugin's agent")))

FORWARDING_ENTRY = f"bridge fdb replace {NODE2_MAC} dev flannel.1 dst"

broken("flannel-535", "every Vagrant node announces the same address", setup=NODE1, given=FLANNEL, traffic=query(),
       fault=commands("node1", f"{FORWARDING_ENTRY} 192.0.2.11", f"{FORWARDING_ENTRY} 192.0.2.12"),
       expect=failed("dropped", "tunnel-no-peer", evidence__missing="remote-peer", explanation=has("192.0.2.11")))

broken("flannel-1013", "docker0 has the subnet of cni0", setup=BRIDGED, traffic=probe(),
       fault=ip("node1", """link add docker0 up type bridge
                            link add gone master docker0 type dummy
                            link delete gone
                            address add 10.244.1.1/24 dev docker0 noprefixroute
                            route prepend 10.244.1.0/24 dev docker0 proto kernel src 10.244.1.1""", "link delete docker0"),
       expect=failed("dropped", "address-overlap", evidence__owner="docker0", explanation=has("cni0")))

broken("calico-12806", "a pod that checks reverse paths loses its default route, and ignores the node's ARP", setup=NODE1,
       given=sysctl(WEB.name, "net/ipv4/conf/all/rp_filter", "1"), traffic=probe(),
       fault=together(without_route(WEB.name, "default via 169.254.1.1"), forget_neighbours("node1")),
       expect=failed("dropped", "rp-filter", symptom="neighbour-failed", fix=has("add a route to 192.0.2.11")))

broken("cilium-18706", "systemd-networkd removes the rule that looks up the local table", setup=NODE1, traffic=probe(),
       given=ANY_RULE, fault=ip("node1", "rule delete priority 0", "rule add priority 0 lookup local"),
       expect=failed("dropped", "missing-ip-rule", evidence__missing="from all lookup local", evidence__netns=netns("node1")))


def rules_of(pod: Pod, verb: str) -> str:
    return f"rule {verb} priority 512 to {pod.address} lookup main\nrule {verb} priority 1536 from {pod.address} lookup 3"


# The cloud takes the pods' addresses only from the second interface.
SECOND_INTERFACE = together(
    ip("node1", """link add eth1 up type veth peer name second netns router
                   address add 192.0.2.111/32 dev eth1
                   route add 10.244.2.0/24 via 192.0.2.12 dev eth1 onlink table 3""", "link delete eth1"),
    sysctl("node1", "net/ipv4/conf/eth1/arp_ignore", "1"), ip("router", "link set second master br0 up", ""),
    nft("router", "bridge cloud", 'chain check { type filter hook forward priority 0; iifname "node1" '
                                  "ip saddr 10.244.1.0/24 drop; }"),
    *(ip("node1", rules_of(pod, "add"), rules_of(pod, "delete")) for pod in (CLIENT, WEB, DNS1, ALT)))

broken("vpc-cni-1600", "systemd-networkd removes one pod's rules, and it leaves by the wrong interface", setup=NODE1,
       given=SECOND_INTERFACE, fault=ip("node1", rules_of(CLIENT, "delete"), rules_of(CLIENT, "add")), traffic=query(),
       expect=failed("left-node", "missing-ip-rule", symptom="lost-outside", evidence__missing=f"from {CLIENT.address}",
                     backend__address=DNS2.address))


def refuse_all(ready: Callable[[], None]) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("", 1053))
        ready()
        while True:
            question, client = server.recvfrom(512)
            server.sendto(messages.empty_answer(question, messages.REFUSED), client)


broken("cni-plugins-1209", "a host port's rule takes every query that crosses the node", setup=NODE1,
       given=serving("zone-server", WEB.name, refuse_all), traffic=query(server=LOCAL_SERVICE),
       fault=nft("node1", "ip cni_hostport",
                 f"""chain hostports {{ udp dport 53 dnat to {WEB.address}:1053 comment "d26f04dc"; }}
                     chain prerouting {{ type nat hook prerouting priority -100; jump hostports; }}"""),
       expect=failed("answered", "intercepted", symptom="server-error", evidence__table="cni_hostport",
                     evidence__comment="d26f04dc"))
