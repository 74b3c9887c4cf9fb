"""A packet that goes where there is no hook is not a drop."""

from functools import partial

from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE, Pod
from ..expect import answered, check_record, failed, has, netns, without_verdict
from ..faults import Fault, behaves, change, ip, iptables, new_pod, nft, route, serving, together
from ..packet_queue import PacketQueue
from ..sandboxes import gvisor, on_the_uplink
from ..scenario import Lab, broken, healthy, scripted, seen_from
from ..servers import NAME, UPSTREAM, serve_forwarder
from ..system import run
from ..traffic import dig, query

NODE1 = seen_from("node1")


def uplink_pod(name: str, kind: str, address: str, lab: Lab) -> None:
    # In its L3 modes ipvlan answers no ARP, so others need a route.
    routes = [route(each, f"{address} via 192.0.2.11") for each in ("router", "node2") if "l3" in kind]
    with together(on_the_uplink(name, kind, address), *routes)():
        lab.observe(query(name, UPSTREAM), [answered(client__netns=netns(name))], True)
        lab.observe(dig(name, UPSTREAM, options="+tcp"), [answered(client__netns=netns(name))], True)
        with serving("kube-dns", name, partial(serve_forwarder, (address,), UPSTREAM))():
            lab.observe(query("node2", address), [answered(backend__netns=netns(name)), answered()], True)
        with behaves("upstream", "silent")():
            lab.observe(query(name, UPSTREAM), [failed("left-node", "lost-outside", where__device="eth0")], False)


for host, (pod_name, link_kind) in enumerate((("macvlan", "macvlan mode bridge"), ("ipvlan", "ipvlan mode l2"),
                                              ("ipvlan-l3", "ipvlan mode l3"), ("ipvlan-l3s", "ipvlan mode l3s")), 50):
    scripted(f"a pod on the uplink, with {link_kind}, asks and answers", NODE1, core=pod_name == "macvlan",
             name=f"{pod_name}-pod")(partial(uplink_pod, pod_name, link_kind, f"192.0.2.{host}"))


def ipsec(node: int) -> Fault:
    """ESP in tunnel mode, between the two nodes' pods."""
    lines = []
    for source, target in ((1, 2), (2, 1)):
        tunnel = f"src 192.0.2.1{source} dst 192.0.2.1{target} proto esp"
        lines.append(f"xfrm state add {tunnel} spi {source} mode tunnel aead rfc4106(gcm(aes)) 0x{'5a' * 20} 128")
        lines += [f"xfrm policy add src 10.244.{source}.0/24 dst 10.244.{target}.0/24 dir {way} tmpl {tunnel} mode tunnel"
                  for way in (["out"] if source == node else ["in", "fwd"])]
    return ip(f"node{node}", "\n".join(lines), "xfrm state flush\nxfrm policy flush")


IPSEC = together(ipsec(1), ipsec(2))
healthy("ipsec-server", "the answer to another node's client goes into an IPsec tunnel", query("dns2", DNS1.address),
        answered(client__netns=None, backend__netns=netns("dns1")), NODE1, core=True, given=IPSEC)
healthy("ipsec-server-tcp", "the same over TCP", dig("dns2", DNS1.address, options="+tcp"), answered(dns__name=NAME), NODE1,
        given=IPSEC)
healthy("ipsec-both-ends", "both ends of the tunnel are in view", query(), answered(backend__netns=netns("dns2")), given=IPSEC)
broken("ipsec-lost-outside", "the far node drops ESP", iptables("node2", "-A INPUT -p esp -j DROP"), query(), setup=NODE1,
       given=IPSEC, expect=failed("left-node", "lost-outside", explanation=has("IPsec"), backend__address=DNS2.address))


def wireguard(node: int) -> Fault:
    """Between the two nodes' pods, with the keys of RFC 7748's example."""
    private = ("dwdtCnMYpX08FsFyUbJmRd9ML4frwJkqsXf7pR25LCo=", "XasIfmJKikt54X+Lg4AO5m87sSkmGLb9HC+LJ/+I4Os=")
    public = ("hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo=", "3p7bfXt9wbTTW2HC7OQ1Nz+DQ8hbeGdNrfx+FG+IK08=")
    name, other = f"node{node}", 3 - node
    configuration = f"""[Interface]\nPrivateKey = {private[node - 1]}\nListenPort = 51820\n[Peer]\nPublicKey = {public[other - 1]}
                        Endpoint = 192.0.2.1{other}:51820\nAllowedIPs = 10.244.{other}.0/24\n"""
    return together(ip(name, f"link add wg0 up type wireguard\nroute add 10.244.{other}.0/25 dev wg0", "link delete wg0"),
                    change(lambda: run(name, "wg setconf wg0 /dev/stdin", configuration), lambda: None))


@scripted("queries and answers go into WireGuard", NODE1)
def wireguard_tunnel(lab: Lab) -> None:
    with wireguard(1)(), wireguard(2)():
        lab.observe(query(), [answered(hops__device="wg0")], True)
        lab.observe(dig("dns2", DNS1.address, options="+tcp"), [answered(where__device="wg0")], True)
        with iptables("node2", "-A INPUT -p udp --dport 51820 -j DROP")():
            lab.observe(query(), [failed("left-node", "lost-outside", where__device="wg0")], False)


@scripted("a gVisor pod asks and answers, though the kernel's own stack drops every packet for it", NODE1, core=True)
def gvisor_pod(lab: Lab) -> None:
    pod = Pod("gvisor", 1, 35)
    with new_pod(pod)(), gvisor(pod, "python3", "-B", "-m", "tests.lab.sandboxed", LOCAL_SERVICE, NAME) as sandbox:
        def ask(transport: str) -> bool:
            assert sandbox.stdout
            print(transport, file=sandbox.stdin, flush=True)
            return sandbox.stdout.readline() == "answered\n"

        assert sandbox.stdout and sandbox.stdout.readline() == "listening\n"
        for transport, options in (("udp", "+notcp"), ("tcp", "+tcp")):
            lab.observe(partial(ask, transport), [answered(client__netns=netns(pod.name))], True)
            lab.observe(dig(CLIENT.name, pod.address, options=options), [answered(backend__netns=netns(pod.name))], True)
        with iptables("node1", f"-A FORWARD -d {pod.address} -j REJECT")():
            lab.observe(query(server=pod.address), [failed("dropped", "firewall-rule")], False)


@scripted("what is last seen short of any end is unknown, unless its client's socket is seen to get no answer")
def out_of_sight(lab: Lab) -> None:
    hold = nft("node1", "ip held", "chain hold { type filter hook forward priority 0; udp dport 53 queue num 0; }")
    with lab.trace(*NODE1.options or (), "--fail", "--ignore", "kernel-drop") as tracer, hold():
        queue = PacketQueue("node1")
        lab.observe(query("dns2", DNS1.address), [without_verdict("unknown", unknown_because="out-of-sight")], False, tracer)
        lab.observe(query(), [failed("dropped", "kernel-drop", confidence="inferred")], False, tracer)
        check_record(tracer.summary(), {"blind_spots": has("where no hook")})
        assert tracer.process.wait(60) == 4
        queue.close()
