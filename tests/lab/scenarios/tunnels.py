"""IPsec, WireGuard, and VXLAN and Geneve as plugins other than Calico lay them."""

from ..cluster import DNS1, DNS2
from ..expect import PRESENT, answered, failed, has, netns
from ..faults import Fault, commands, forget_neighbours, ip, iptables, route, together
from ..scenario import Lab, Setup, broken, healthy, scripted, seen_from
from ..servers import BIG_NAME, NAME
from ..traffic import dig, query
from ..tunnels import (FLANNEL, IPSEC, NODE2_MAC, PUBLIC_KEYS, WIREGUARD, add_esp_state, esp_state, flannel, geneve, ipsec,
                       ipsec_for_vxlan, vxlan_in_wireguard)

NODE1 = seen_from("node1")


def await_outer_hooks(lab: Lab, tunnel: str) -> None:
    lab.await_hook(query(), lambda record: len({hop["leg"] for hop in record["hops"] if hop["tunnel"] == tunnel}) == 2)


@scripted("the outer packet is followed out of IPsec, and to the rule or state that refuses it", NODE1, core=True)
def ipsec_tunnel(lab: Lab) -> None:
    with IPSEC():
        await_outer_hooks(lab, "ipsec")
        with iptables("node2", "-A INPUT -p esp -j DROP")():
            lab.observe(query(), [failed("left-node", "lost-outside", explanation=has("IPsec"), backend__address=DNS2.address,
                                         evidence__tunnel="ipsec", evidence__tunnel_peer="192.0.2.12", hops__tunnel="ipsec",
                                         hops__step="transmit", hops__device="eth0")], False)
        with iptables("node1", "-A OUTPUT -p esp -j DROP")():
            lab.observe(query(), [failed("dropped", "firewall-rule", confidence="observed", evidence__chain="OUTPUT",
                                         fix=has("ESP"))], False)
        with ip("node1", f"xfrm state delete {esp_state(2)}", add_esp_state(2))():
            lab.observe(query(), [failed("left-node", "ipsec-drop", symptom="lost-outside", confidence="inferred",
                                         explanation=has("SPI"))], False)


@scripted("both ends of the tunnel are in view, and the far one has no state for what this one sends", Setup())
def ipsec_both_ends(lab: Lab) -> None:
    with IPSEC():
        await_outer_hooks(lab, "ipsec")
        lab.observe(query(), [answered(backend__netns=netns("dns2"), hops__tunnel="ipsec", hops__netns=netns("node2"))], True)
        with ip("node2", f"xfrm state delete {esp_state(1)}", add_esp_state(1))():
            lab.observe(query(), [{"cause": "ipsec-drop", "explanation": has("in netns node2"),
                                   "evidence__counter": "XfrmInNoStates"}], False)


healthy("ipsec-server", "the answer to another node's client goes into an IPsec tunnel", query("dns2", DNS1.address),
        answered(client__netns=None, backend__netns=netns("dns1")), NODE1, core=True, given=IPSEC)
healthy("ipsec-server-tcp", "the same over TCP", dig("dns2", DNS1.address, options="+tcp"), answered(dns__name=NAME), NODE1,
        given=IPSEC)
healthy("ipsec-server-fragments", "an answer that the node reassembles before it encrypts it", setup=NODE1, given=IPSEC,
        traffic=dig("dns2", DNS1.address, BIG_NAME, "+bufsize=4096 +ignore -t TXT"), expect=answered(dns__name=BIG_NAME))
broken("ipsec-no-state", "the keys for the far node have expired", traffic=query(), given=IPSEC, core=True,
       fault=ip("node1", f"xfrm state delete {esp_state(1)}", add_esp_state(1)),
       expect=failed("dropped", "tunnel-no-peer", symptom="kernel-drop", explanation=has("192.0.2.12"),
                     evidence__counter="XfrmOutNoStates"))
broken("ipsec-drop", "only the far node demands encryption", ipsec(2), query(), core=True,
       expect=failed("dropped", "ipsec-drop", where__netns=netns("node2"), evidence__counter="XfrmInTmplMismatch",
                     evidence__policy="src 10.244.1.0/24 dst 10.244.2.0/24 dir fwd"))
broken("ipsec-drop-block", "a policy blocks port 53", traffic=query(), given=IPSEC,
       fault=ip("node1", "xfrm policy add dst 10.244.2.0/24 proto udp dport 53 dir out priority 1 action block",
                "xfrm policy delete dst 10.244.2.0/24 proto udp dport 53 dir out"),
       expect=failed("dropped", "ipsec-drop", evidence__counter="XfrmOutPolBlock", evidence__policy=has("action block")))


def allowing(addresses: str) -> Fault:
    peer = f"wg set wg0 peer {PUBLIC_KEYS[1]} allowed-ips"
    return commands("node1", f"{peer} {addresses}", f"{peer} 10.244.2.0/24")


@scripted("queries and answers go into WireGuard, whose peer may be wrong and whose port may be blocked", NODE1, core=True)
def wireguard_tunnel(lab: Lab) -> None:
    with WIREGUARD():
        await_outer_hooks(lab, "wireguard")
        lab.observe(query(), [answered(hops__tunnel="wireguard", hops__step="transmit", hops__device="eth0",
                                       hops__via="192.0.2.12")], True)
        lab.observe(dig("dns2", DNS1.address, options="+tcp"), [answered(where__device="wg0")], True)
        with iptables("node2", "-A INPUT -p udp --dport 51820 -j DROP")():
            lab.observe(query(), [failed("left-node", "lost-outside", where__device="wg0", evidence__tunnel="wireguard",
                                         evidence__wireguard__endpoint="192.0.2.12:51820",
                                         evidence__wireguard__handshake_age_s=PRESENT)], False)
        with iptables("node1", "-A OUTPUT -p udp --dport 51820 -j DROP")():
            lab.observe(query(), [failed("dropped", "firewall-rule", confidence="observed", fix=has("UDP 51820"))], False)
        with iptables("node1", '-A INPUT -p udp --dport 51820 -m comment --comment "hardening" -j DROP')():
            lab.observe(query(), [failed("left-node", "firewall-rule", symptom="lost-outside", evidence__comment="hardening",
                                         fix=has("UDP 51820 from 192.0.2.12"))], False)
        with route("node1", "blackhole 192.0.2.12")():
            lab.observe(query(), [failed("dropped", "blackhole-route", evidence__prefix="192.0.2.12/32")], False)
        with together(ip("node2", "link set eth0 arp off", "link set eth0 arp on"), forget_neighbours("node1"))():
            lab.observe(query(), [failed("dropped", "neighbour-failed", evidence__address="192.0.2.12")], False)
        with allowing("10.244.3.0/24")():
            lab.observe(query(), [failed("dropped", "tunnel-no-peer", evidence__missing="allowed-ips",
                                         evidence__for=DNS2.address)], False)


@scripted("VXLAN goes inside WireGuard, and inside IPsec in transport mode", NODE1)
def tunnel_in_tunnel(lab: Lab) -> None:
    with vxlan_in_wireguard()():
        await_outer_hooks(lab, "wireguard")
        with iptables("node1", "-A INPUT -p udp --dport 51820 -j DROP")():
            lab.observe(query(), [failed("left-node", "firewall-rule", fix=has("UDP 51820 from 192.0.2.12"))], False)
        with allowing("10.244.3.0/24")():
            lab.observe(query(), [failed("dropped", "tunnel-no-peer", evidence__for="10.244.2.253")], False)
    with together(FLANNEL, ipsec_for_vxlan(1), ipsec_for_vxlan(2))():
        lab.observe(query(), [answered(hops__tunnel="ipsec")], True)
        with iptables("node1", "-A INPUT -p esp -j DROP")():
            lab.observe(query(), [failed("left-node", "firewall-rule", fix=has("ESP from 192.0.2.12"))], False)
        with ip("node1", f"xfrm state delete {esp_state(1)}", "")():
            lab.observe(query(), [failed("dropped", "tunnel-no-peer", evidence__counter="XfrmOutNoStates")], False)


broken("tunnel-no-peer",  "flannel.1 has no forwarding entry for the peer's MAC", traffic=query(), given=FLANNEL, core=True,
       fault=commands("node1", f"bridge fdb del {NODE2_MAC} dev flannel.1",
                      f"bridge fdb add {NODE2_MAC} dev flannel.1 dst 192.0.2.12"),
       expect=failed("dropped", "tunnel-no-peer", symptom="kernel-drop", evidence__device="flannel.1", evidence__for=NODE2_MAC))
broken("tunnel-no-peer-neighbour", "flannel.1 has no neighbour entry for the peer", traffic=query(), given=FLANNEL,
       fault=ip("node1", "neighbour delete 10.244.2.254 dev flannel.1",
                f"neighbour replace 10.244.2.254 lladdr {NODE2_MAC} dev flannel.1"),
       expect=failed("dropped", "tunnel-no-peer", symptom="neighbour-failed", evidence__missing="neighbour"))


@scripted("VXLAN and Geneve are opened on whichever port their devices use", NODE1)
def tunnel_ports(lab: Lab) -> None:
    for name, port in (("vxlan", 14789), ("geneve", 16081)):
        with together(*(flannel(node, port) if name == "vxlan" else geneve(node, port) for node in (1, 2)))():
            lab.await_change(f"({name})")
            lab.observe(query(), [answered(hops__tunnel=name)], True)
            with iptables("node1", f"-A OUTPUT -p udp --dport {port} -j DROP")():
                lab.observe(query(), [failed("dropped", "firewall-rule", confidence="observed", fix=has(f"UDP {port}"))], False)
