"""Addresses that two places claim, and pods that ask the wrong server."""

from ..cluster import CLIENT, DNS2, SERVICE, WEB, Pod, configure_pod
from ..expect import answered, failed, has, netns
from ..faults import Fault, behaves, change, ip, new_pod, together
from ..runtimes import Sandbox, node_resolver
from ..scenario import Lab, broken, scripted, seen_from
from ..servers import OUTSIDE_NAME, UPSTREAM
from ..traffic import probe, query

NODE1 = seen_from("node1")


def twin_of(pod: Pod) -> Fault:
    """A later pod gets the same address, and the route with it."""
    return together(change(lambda: None, lambda: configure_pod(pod)), new_pod(Pod("twin", pod.node, pod.host)))


def docker(subnet: str) -> Fault:
    """With no container, its bridge has no carrier."""
    return ip("node1", f"""link add docker0 up type bridge
                           link add gone master docker0 type dummy
                           link delete gone
                           address add {subnet} dev docker0""", "link delete docker0")


broken("duplicate-address", "two pods have one address, and the probe reaches the other", twin_of(WEB), probe(), setup=NODE1,
       core=True, expect=failed("dropped", "duplicate-address", symptom="no-listener", evidence__netns=netns("twin"),
                                evidence__holder__netns=netns(WEB.name)))

broken("duplicate-address-client", "another pod has the client's address, and gets its answer", twin_of(CLIENT), query(),
       failed("dropped", "duplicate-address", evidence__netns=netns("twin"), evidence__address=CLIENT.address), NODE1)

broken("duplicate-address-node", "the node has a pod's address", traffic=probe(), setup=NODE1,
       fault=ip("node1", f"address add {WEB.address}/32 dev lo", f"address delete {WEB.address}/32 dev lo"),
       expect=failed("dropped", "duplicate-address", evidence__netns=netns("node1")))

ASK_UPSTREAM = query("dns1", UPSTREAM, OUTSIDE_NAME)

broken("address-overlap", "docker0's subnet covers the node's resolver, which lies beyond the gateway", docker("198.51.0.1/16"),
       ASK_UPSTREAM, given=node_resolver(UPSTREAM), setup=NODE1, core=True,
       expect=failed("dropped", "address-overlap", evidence__range="198.51.0.0/16", evidence__owner="docker0",
                     evidence__server=UPSTREAM))

broken("address-overlap-pods", "docker0's subnet covers another node's pods", docker("10.244.2.1/25"), query(),
       failed("dropped", "address-overlap", evidence__owner="docker0", evidence__server=DNS2.address), NODE1)

broken("address-overlap-unknown-server", "nothing says that the address lies elsewhere", docker("198.51.0.1/16"), ASK_UPSTREAM,
       failed("dropped", "link-down", evidence__device="docker0"), NODE1)


@scripted("the node's own pod block covers its resolver", NODE1)
def address_overlap_block(lab: Lab) -> None:
    lab.observe(ASK_UPSTREAM, [answered()], True)
    with node_resolver("10.244.1.200")():
        lab.observe(query("dns1", "10.244.1.200", OUTSIDE_NAME),
                    [failed("dropped", "address-overlap", symptom="blackhole-route", evidence__range="10.244.1.0/24")], False)


@scripted("a pod with dnsPolicy Default asks the node's resolver for a cluster name, or the node's loopback for any",
          verdicts=True)
def wrong_nameserver(lab: Lab) -> None:
    sibling = Sandbox("shop/web", WEB.name)
    stray = Sandbox("shop/cart", CLIENT.name, f"nameserver {UPSTREAM}\nnameserver 127.0.0.53\n")
    with together(sibling.containerd(), stray.containerd(), node_resolver("127.0.0.53"))(), \
            lab.trace(*NODE1.options or ()) as tracer:
        lab.observe(query(server=UPSTREAM), [answered()], True, tracer)
        with behaves("upstream", "servfail")():
            lab.observe(query(server=UPSTREAM, name=OUTSIDE_NAME), [failed("answered", "server-error")], False, tracer)
            lab.observe(query(server=UPSTREAM), [failed("answered", "wrong-nameserver", symptom="server-error",
                                                        evidence__pod="shop/cart", evidence__cluster_dns=SERVICE)], False, tracer)
        lab.observe(query(server="127.0.0.53", name=OUTSIDE_NAME),
                    [failed("dropped", "wrong-nameserver", symptom="no-listener", fix=has("dnsPolicy"))], False, tracer)
