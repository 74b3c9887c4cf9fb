"""A packet that goes where there is no hook is not a drop."""

from functools import partial

from ..cluster import CLIENT, DNS1, LOCAL_SERVICE, SERVICE, Pod, add_netns, configure_pod
from ..expect import answered, check_record, failed, has, netns, without_verdict
from ..faults import behaves, change, iptables, new_pod, nft, route, serving, together
from ..packet_queue import PacketQueue
from ..sandboxes import gvisor, on_the_uplink
from ..scenario import Lab, scripted, seen_from
from ..servers import NAME, UPSTREAM, serve_forwarder
from ..system import Skip, ip, kernel_has
from ..traffic import dig, query

NODE1 = seen_from("node1")


def uplink_pod(name: str, kind: str, address: str, lab: Lab) -> None:
    # In its L3 modes ipvlan answers no ARP, so others need a route.
    routes = [route(each, f"{address} via 192.0.2.11") for each in ("router", "node2") if "l3" in kind]
    with together(on_the_uplink(name, kind, address), *routes)():
        lab.observe(query(name, UPSTREAM), [answered(client__netns=netns(name))], True)
        lab.observe(dig(name, UPSTREAM, options="+tcp"), [answered(client__netns=netns(name))], True)
        with serving("kube-dns", name, partial(serve_forwarder, (address,), UPSTREAM, False))():
            lab.observe(query("node2", address), [answered(backend__netns=netns(name)), answered()], True)
        with behaves("upstream", "silent")():
            lab.observe(query(name, UPSTREAM), [failed("left-node", "lost-outside", where__device="eth0")], False)
        if "l3" not in kind:
            lab.observe(query(name), [failed("left-node", "service-bypassed", evidence__device="net1",
                                             evidence__type=kind.split()[0], evidence__service__address=has(SERVICE))], False)


for host, (pod_name, link_kind) in enumerate((("macvlan", "macvlan mode bridge"), ("ipvlan", "ipvlan mode l2"),
                                              ("ipvlan-l3", "ipvlan mode l3"), ("ipvlan-l3s", "ipvlan mode l3s")), 50):
    scripted(f"a pod on the uplink, with {link_kind}, asks and answers", NODE1, core=pod_name == "macvlan",
             name=f"{pod_name}-pod")(partial(uplink_pod, pod_name, link_kind, f"192.0.2.{host}"))


@scripted("a pod behind a netkit device asks and answers, and is dropped inside", NODE1, core=True)
def netkit_pod(lab: Lab) -> None:
    if not kernel_has("netkit_xmit"):
        raise Skip("this kernel has no netkit")
    pod = Pod("netkit", 1, 36)

    def add() -> None:
        add_netns(pod.name)
        ip("node1", f"link add {pod.veth} type netkit\nlink set nk0 netns {pod.name} name eth0")
        configure_pod(pod)
    with change(add, lambda: ip("node1", f"link delete {pod.veth}\nnetns delete {pod.name}"))():
        for traffic in (query(pod.name), dig(pod.name, options="+tcp")):
            lab.observe(traffic, [answered(client__netns=netns(pod.name), hops__device=pod.veth)], True)
        lab.observe(query(server=pod.address), [failed("dropped", "no-listener", where__netns=netns(pod.name))], False)
        with iptables("node1", f"-A FORWARD -i {pod.veth} -j DROP")():
            lab.observe(query(pod.name), [failed("dropped", "firewall-rule", confidence="observed")], False)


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
        lab.observe(query(), [failed("dropped", "nfqueue-drop", symptom="kernel-drop", ignored=True, confidence="inferred",
                                     explanation=has("waiting"))], False, tracer)
        check_record(tracer.summary(), {"blind_spots": has("where no hook")})
        assert tracer.process.wait(60) == 4
        queue.close()
