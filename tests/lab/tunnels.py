"""Tunnels between the two nodes, for their pods' IPv4 traffic. Each is a fault, so that a scenario can lay and remove it."""

from .faults import Fault, change, ip, together
from .system import run

# The keys of RFC 7748's example.
PRIVATE_KEYS = ("dwdtCnMYpX08FsFyUbJmRd9ML4frwJkqsXf7pR25LCo=", "XasIfmJKikt54X+Lg4AO5m87sSkmGLb9HC+LJ/+I4Os=")
PUBLIC_KEYS = ("hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo=", "3p7bfXt9wbTTW2HC7OQ1Nz+DQ8hbeGdNrfx+FG+IK08=")
NODE2_MAC = "66:00:00:00:00:02"


def esp_state(source: int) -> str:
    return f"src 192.0.2.1{source} dst 192.0.2.1{3 - source} proto esp spi {source}"


def add_esp_state(source: int, mode: str = "tunnel") -> str:
    return f"xfrm state add {esp_state(source)} mode {mode} aead rfc4106(gcm(aes)) 0x{'5a' * 20} 128"


def ipsec(node: int) -> Fault:
    """ESP in tunnel mode."""
    lines = []
    for source, target in ((1, 2), (2, 1)):
        template = f"tmpl src 192.0.2.1{source} dst 192.0.2.1{target} proto esp mode tunnel"
        lines.append(add_esp_state(source))
        lines += [f"xfrm policy add src 10.244.{source}.0/24 dst 10.244.{target}.0/24 dir {way} priority 100 {template}"
                  for way in (["out"] if source == node else ["in", "fwd"])]
    return ip(f"node{node}", "\n".join(lines), "xfrm state flush\nxfrm policy flush")


def ipsec_for_vxlan(node: int) -> Fault:
    """ESP in transport mode, for flannel's port."""
    lines = [add_esp_state(source, "transport") for source in (1, 2)]
    lines += [f"xfrm policy add src 192.0.2.1{source} dst 192.0.2.1{3 - source} proto udp dport 8472 "
              f"dir {'out' if source == node else 'in'} tmpl proto esp mode transport" for source in (1, 2)]
    return ip(f"node{node}", "\n".join(lines), "xfrm state flush\nxfrm policy flush")


def wireguard(node: int) -> Fault:
    name, other = f"node{node}", 3 - node
    configuration = f"""[Interface]\nPrivateKey = {PRIVATE_KEYS[node - 1]}\nListenPort = 51820
                        [Peer]\nPublicKey = {PUBLIC_KEYS[other - 1]}
                        Endpoint = 192.0.2.1{other}:51820\nAllowedIPs = 10.244.{other}.0/24\n"""
    return together(ip(name, f"link add wg0 up type wireguard\nroute add 10.244.{other}.0/25 dev wg0", "link delete wg0"),
                    change(lambda: run(name, "wg setconf wg0 /dev/stdin", configuration), lambda: None))


def flannel(node: int, port: int = 8472) -> Fault:
    """As flannel's VXLAN backend writes it: a route, a neighbour and a forwarding entry for each other node."""
    name, other = f"node{node}", 3 - node
    return together(
        ip(name, f"""link add flannel.1 up address 66:0:0:0:0:{node} type vxlan id 1 dstport {port} nolearning
                     address add 10.244.{node}.254/32 dev flannel.1
                     neighbour add 10.244.{other}.254 lladdr 66:0:0:0:0:{other} dev flannel.1
                     route add 10.244.{other}.0/25 via 10.244.{other}.254 dev flannel.1 onlink""", "link delete flannel.1"),
        change(lambda: run(name, f"bridge fdb add 66:0:0:0:0:{other} dev flannel.1 dst 192.0.2.1{other}"), lambda: None))


def geneve(node: int, port: int) -> Fault:
    other = 3 - node
    device = f"gnv0 up address 66:0:0:0:0:{node} type geneve id 1 dstport {port} remote 192.0.2.1{other}"
    return ip(f"node{node}", f"""link add {device}
                                 neighbour add 10.244.{other}.254 lladdr 66:0:0:0:0:{other} dev gnv0
                                 route add 10.244.{other}.0/25 via 10.244.{other}.254 dev gnv0 onlink""", "link delete gnv0")


def vxlan_in_wireguard() -> Fault:
    def move_inside(node: int) -> Fault:
        name, other = f"node{node}", 3 - node
        return together(
            ip(name, f"""route delete 10.244.{other}.0/25 dev wg0
                         address add 10.244.{node}.253/32 dev wg0
                         route add 10.244.{other}.253 dev wg0""", ""), flannel(node),
            change(lambda: run(name, f"bridge fdb replace 66:0:0:0:0:{other} dev flannel.1 dst 10.244.{other}.253"),
                   lambda: None))
    return together(WIREGUARD, move_inside(1), move_inside(2))


IPSEC = together(ipsec(1), ipsec(2))
WIREGUARD = together(wireguard(1), wireguard(2))
FLANNEL = together(flannel(1), flannel(2))
