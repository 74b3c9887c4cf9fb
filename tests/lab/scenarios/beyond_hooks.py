"""A packet that goes where there is no hook is not a drop."""

from functools import partial

from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE, Pod
from ..expect import answered, check_record, failed, has, netns, without_verdict
from ..faults import Fault, behaves, ip, iptables, new_pod, nft, serving, together
from ..packet_queue import PacketQueue
from ..sandboxes import gvisor, on_the_uplink
from ..scenario import Lab, broken, healthy, scripted, seen_from
from ..servers import NAME, UPSTREAM, serve_forwarder
from ..traffic import dig, query

NODE1 = seen_from("node1")


def uplink_pod(kind: str, address: str, lab: Lab) -> None:
    with on_the_uplink(kind, kind, address)():
        lab.observe(query(kind, UPSTREAM), [answered(client__netns=netns(kind))], True)
        lab.observe(dig(kind, UPSTREAM, options="+tcp"), [answered(client__netns=netns(kind))], True)
        with serving("kube-dns", kind, partial(serve_forwarder, (address,), UPSTREAM))():
            lab.observe(query("node2", address), [answered(backend__netns=netns(kind)), answered()], True)
        with behaves("upstream", "silent")():
            lab.observe(query(kind, UPSTREAM), [failed("left-node", "lost-outside", where__device="eth0")], False)


for each, own in (("macvlan", "192.0.2.50"), ("ipvlan", "192.0.2.51")):
    scripted(f"a {each} pod on the uplink asks and answers", NODE1, core=each == "macvlan",
             name=f"{each}-pod")(partial(uplink_pod, each, own))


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

SANDBOXED_PROGRAM = f"""
dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --host-record={NAME},10.96.7.7 2>&1 | head -n 1 &
while read -r options; do dig +time=5 +tries=1 +short $options @{LOCAL_SERVICE} {NAME} | tail -n 1; done"""


@scripted("a gVisor pod asks and answers, though the kernel's own stack drops every packet for it", NODE1, core=True)
def gvisor_pod(lab: Lab) -> None:
    pod = Pod("gvisor", 1, 35)
    with new_pod(pod)(), gvisor(pod, "sh", "-c", SANDBOXED_PROGRAM) as sandbox:
        def ask(options: str) -> bool:
            assert sandbox.stdout
            print(options, file=sandbox.stdin, flush=True)
            return sandbox.stdout.readline() == "10.96.7.7\n"

        assert sandbox.stdout and "started" in sandbox.stdout.readline()
        for options in ("+notcp", "+tcp"):
            lab.observe(partial(ask, options), [answered(client__netns=netns(pod.name))], True)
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
