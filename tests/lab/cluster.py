"""A small dual-stack cluster of namespaces, routed as Calico does it, with kube-proxy's kind of NAT rules.

    client  web  dns1  alt              dns2
         \\   |    |   /                  |
             node1 ------- router ------ node2
                     (a bridge, the gateway and the upstream resolver)
"""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import cards, mizar
from .servers import UPSTREAM, Dnsmasq, Mock, serve_upstream, serve_web
from .system import ip, kill, run, sysctl
from .wire import lay_wire


@dataclass(frozen=True)
class Pod:
    name: str
    node: int
    host: int

    @property
    def address(self) -> str:
        return f"10.244.{self.node}.{self.host}"

    @property
    def address6(self) -> str:
        return f"fd00:244:{self.node}::{self.host}"

    @property
    def veth(self) -> str:
        return f"cali-{self.name}"


CLIENT, WEB, DNS1, ALT, DNS2 = PODS = (
    Pod("client", 1, 5), Pod("web", 1, 7), Pod("dns1", 1, 9), Pod("alt", 1, 11), Pod("dns2", 2, 9))

# The cluster's DNS Service leads to the other node.
SERVICE, SERVICE6 = "10.96.0.10", "fd00:96::10"
LOCAL_SERVICE, LOCAL_SERVICE6 = "10.96.0.11", "fd00:96::11"
ALT_SERVICE, ALT_PORT = "10.96.0.12", 5353

MASQUERADE = "-A POSTROUTING -s 10.244.0.0/16 ! -d 10.244.0.0/16 -j MASQUERADE --random-fully"

# A module is at work for a moment before it is hooked, so those that faults need are loaded ahead.
MODULES = "tun br_netfilter nft_compat nft_reject_inet nft_reject_ipv4 nft_reject_ipv6 ip_tables ip6_tables nft_nat ip_vs"


@dataclass(frozen=True)
class Layout:
    wire: str = "veth"  # to the router: "veth", "copying", or a card of cards.DRIVERS, which node1 alone gets
    overlay: Literal["none", "vxlan", "ipip"] = "none"  # for IPv4
    pods: Literal["routed", "bridged", "mizar"] = "routed"


def add_netns(name: str) -> None:
    ip(None, f"netns add {name}")
    for setting in ("all", "default"):
        sysctl(name, f"net/ipv6/conf/{setting}/accept_dad", "0")
    # Otherwise whether a refusal is sent would depend on the scenarios before it.
    sysctl(name, "net/ipv4/icmp_ratemask", "0")
    sysctl(name, "net/ipv6/icmp/ratelimit", "0")


def configure_pod(pod: Pod, layout: Layout = Layout()) -> None:
    """Also mends a pod whose veth has been down."""
    node = f"node{pod.node}"
    if layout.pods == "bridged":
        ip(node, f"link set {pod.veth} up master cni0")
        network = f"""address replace {pod.address}/24 dev eth0
                      address replace {pod.address6}/64 dev eth0 nodad
                      route replace default via 10.244.{pod.node}.1
                      route replace default via fd00:244:{pod.node}::1"""
    else:
        ip(node, f"""link set {pod.veth} up
                     address replace fe80::1/64 dev {pod.veth} nodad
                     route replace {pod.address} dev {pod.veth}
                     route replace {pod.address6} dev {pod.veth}""")
        sysctl(node, f"net/ipv4/conf/{pod.veth}/proxy_arp", "1")
        sysctl(node, f"net/ipv4/neigh/{pod.veth}/proxy_delay", "0")
        network = f"""address replace {pod.address}/32 dev eth0
                      address replace {pod.address6}/128 dev eth0 nodad
                      route replace 169.254.1.1 dev eth0
                      route replace default via 169.254.1.1
                      route replace default via fe80::1 dev eth0"""
    ip(pod.name, f"link set lo up\nlink set eth0 up\n{network}")


def add_pod(pod: Pod, layout: Layout = Layout()) -> None:
    add_netns(pod.name)
    if layout.pods == "mizar":
        mizar.add_pod(pod.name, pod.node, pod.address)
    else:
        ip(f"node{pod.node}", f"link add {pod.veth} type veth peer name eth0 netns {pod.name}")
        configure_pod(pod, layout)
    # `ip netns exec` puts this in place of /etc/resolv.conf.
    folder = Path("/etc/netns", pod.name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "resolv.conf").write_text(f"nameserver {SERVICE}\noptions timeout:1 attempts:2\n")


def route_to_other_node(number: int, layout: Layout) -> str:
    other = 3 - number
    block, peer = f"10.244.{other}.0/24", f"192.0.2.1{other}"
    if layout.overlay == "ipip":
        return f"""link set tunl0 up
                   address add 10.244.{number}.254/32 dev tunl0
                   route add {block} via {peer} dev tunl0 proto bird onlink"""
    if layout.overlay == "vxlan":
        return f"""link add vxlan.calico up address 66:0:0:0:0:{number} type vxlan id 4096 dstport 4789 remote {peer}
                   address add 10.244.{number}.254/32 dev vxlan.calico
                   neighbour add 10.244.{other}.254 lladdr 66:0:0:0:0:{other} dev vxlan.calico
                   route add {block} via 10.244.{other}.254 dev vxlan.calico onlink"""
    return f"route add {block} via {peer} proto bird"


def add_node(number: int, layout: Layout, cleanup: ExitStack) -> None:
    node, other = f"node{number}", 3 - number
    add_netns(node)
    sysctl(node, "net/ipv4/ip_forward", "1")
    sysctl(node, "net/ipv6/conf/all/forwarding", "1")
    if layout.wire == "copying":
        cleanup.callback(kill, lay_wire(node, "eth0", "router", node))
    elif layout.wire in cards.DRIVERS and number == 1:
        cards.lay_cable(layout.wire, [(node, "eth0"), ("router", node)], cleanup)
    else:
        ip(node, f"link add eth0 type veth peer name {node} netns router")
    ip("router", f"link set {node} master br0 up")
    ip(node, f"""link set lo up
                 link set eth0 up
                 address add 192.0.2.1{number}/24 dev eth0
                 address add 2001:db8::1{number}/64 dev eth0 nodad
                 route add default via 192.0.2.1
                 route add default via 2001:db8::1""")
    if layout.pods == "mizar":
        mizar.add_node(number, cleanup)
        return
    pod_network = f"""route add blackhole 10.244.{number}.0/24 proto bird
                      route add blackhole fd00:244:{number}::/64 proto bird"""
    if layout.pods == "bridged":
        pod_network = f"""link add cni0 up address 02:0:0:0:1:{number} type bridge
                          address add 10.244.{number}.1/24 dev cni0
                          address add fd00:244:{number}::1/64 dev cni0 nodad"""
    ip(node, f"""route add fd00:244:{other}::/64 via 2001:db8::1{other} proto bird
                 {route_to_other_node(number, layout)}
                 {pod_network}""")


def nat_rules(services: dict[str, str], masquerade: str = "") -> str:
    lines = ["*nat", ":KUBE-SERVICES -", "-A PREROUTING -j KUBE-SERVICES", "-A OUTPUT -j KUBE-SERVICES"]
    for number, (address, backend) in enumerate(services.items()):
        for protocol in ("udp", "tcp"):
            service, endpoint = f"KUBE-SVC-{number}{protocol}", f"KUBE-SEP-{number}{protocol}"
            lines += [f":{service} -", f":{endpoint} -",
                      f"-A KUBE-SERVICES -d {address} -p {protocol} --dport 53 -j {service}",
                      f"-A {service} -j {endpoint}",
                      f"-A {endpoint} -p {protocol} -j DNAT --to-destination {backend}"]
    return "\n".join([*lines, masquerade, "COMMIT", ""])


def restore_node1_nat() -> None:
    services = {SERVICE: f"{DNS2.address}:53", LOCAL_SERVICE: f"{DNS1.address}:53", ALT_SERVICE: f"{ALT.address}:{ALT_PORT}"}
    run("node1", "iptables-nft-restore", nat_rules(services, MASQUERADE))


def add_services() -> None:
    restore_node1_nat()
    run("node2", "iptables-nft-restore", nat_rules({}, MASQUERADE))
    run("node1", "ip6tables-nft-restore",
        nat_rules({SERVICE6: f"[{DNS2.address6}]:53", LOCAL_SERVICE6: f"[{DNS1.address6}]:53"}))


def build_network(layout: Layout, cleanup: ExitStack, pods: tuple[Pod, ...] = PODS) -> None:
    cleanup.callback(run, None, "ip -all netns delete")
    add_netns("router")
    sysctl("router", "net/ipv4/ip_forward", "1")
    sysctl("router", "net/ipv6/conf/all/forwarding", "1")
    ip("router", f"""link set lo up
                     link add br0 up type bridge mcast_snooping 0
                     address add 192.0.2.1/24 dev br0
                     address add 2001:db8::1/64 dev br0 nodad
                     address add {UPSTREAM}/32 dev lo
                     route add blackhole 0.0.0.0/0
                     route add blackhole ::/0""")
    for number in (1, 2, mizar.BOUNCER) if layout.pods == "mizar" else (1, 2):
        add_node(number, layout, cleanup)
    for pod in pods:
        add_pod(pod, layout)
    add_services()
    if layout.pods == "mizar":
        mizar.add_host_endpoint(1)
        mizar.set_service(SERVICE, DNS2.address)
        mizar.set_service(LOCAL_SERVICE, DNS1.address)


def build(layout: Layout, cleanup: ExitStack) -> None:
    run(None, f"modprobe -a {MODULES} {'ipip' if layout.overlay == 'ipip' else ''}")
    build_network(layout, cleanup)
    # The router's bridge stands for a switch.
    for family in ("iptables", "ip6tables"):
        sysctl("router", f"net/bridge/bridge-nf-call-{family}", "0")
    cleanup.callback(Mock("upstream", "router", serve_upstream).stop)
    cleanup.callback(Mock("web", WEB.name, serve_web).stop)
    for pod, port in ((DNS1, 53), (DNS2, 53), (ALT, ALT_PORT)):
        cleanup.callback(Dnsmasq(pod.name, port).stop)
