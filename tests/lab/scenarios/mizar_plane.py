"""Mizar's data path, and the entries of its maps that can be missing."""

from functools import partial

from .. import mizar
from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE, SERVICE, Layout
from ..expect import Expectation, answered, failed, has, netns
from ..faults import Fault, change, forget_neighbours, together
from ..scenario import Lab, Setup, broken, healthy, scripted, seen_from
from ..servers import NAME
from ..traffic import dig, getaddrinfo, probe, query, tcp_queries

MIZAR = Setup(Layout(pods="mizar"))
MIZAR_NODE1 = seen_from("node1", MIZAR.layout)


def policy(address: str, node: int, direction: str) -> Fault:
    return change(*(partial(mizar.set_policy, node, address, direction, denied) for denied in (True, False)))


def client_agent(bouncer: int | None = mizar.BOUNCER, vni: int = mizar.VNI) -> Fault:
    return change(lambda: mizar.configure_agent(CLIENT.address, bouncer, vni), lambda: mizar.configure_agent(CLIENT.address))


def dropped_for(reason: str, node: str, words: str) -> Expectation:
    return failed("dropped", "xdp-drop", where__netns=netns(node), evidence__plugin__reason=reason, explanation=has(words))


healthy("mizar-healthy", "a query makes the trip to the bouncer and back, in Geneve", dig(), setup=MIZAR, core=True,
        expect=answered(backend__address=DNS2.address, backend__netns=netns("dns2"), hops__tunnel="geneve",
                        hops__netns=netns("node3"),
                        hops__function="generic_xdp_tx"))

healthy("mizar-healthy-local", "A and AAAA, and a backend on the client's own node", setup=MIZAR,
        traffic=lambda: getaddrinfo()() and query(server=LOCAL_SERVICE)(),
        expect=[answered(), answered(), answered(backend__address=DNS1.address)])

healthy("mizar-healthy-probe", "a probe goes through the host endpoint", probe(),
        answered(probe__status=200, hops__device="ehost-1"), MIZAR)

for suffix, traffic, backend in (("", query(), DNS2), ("-local", query(server=LOCAL_SERVICE), DNS1)):
    healthy(f"mizar-healthy-one-node{suffix}", "the bouncer is out of sight", traffic, answered(backend__address=backend.address),
            MIZAR_NODE1)

healthy("mizar-healthy-one-node-probe", "a probe leaves the node and comes back", probe(), answered(probe__status=200),
        MIZAR_NODE1)

broken("mizar-egress-policy", "the agent aborts what a policy denies", policy(CLIENT.address, 1, "eg"), query(),
       setup=MIZAR,
       expect=failed("dropped", "xdp-drop", evidence__program="_agent", evidence__verdict="XDP_ABORTED",
                     explanation=has(f"NetworkPolicy limits the egress of {CLIENT.address}"), evidence__plugin__reason="policy"))

broken("mizar-ingress-policy", "the far node's transit program does the same", policy(DNS2.address, 2, "ing"),
       query(), setup=MIZAR,
       expect=failed("dropped", "xdp-drop", where__netns=netns("node2"), evidence__program="_transit",
                     explanation=has(f"ingress of {DNS2.address}"), evidence__plugin__map="ing_vsip_enforce_map"))

broken("mizar-arp", "the bouncer does not answer ARP for the gateway", traffic=query(), setup=MIZAR,
       fault=together(change(lambda: mizar.announce(mizar.GATEWAY, None), lambda: mizar.announce(mizar.GATEWAY, mizar.BOUNCER)),
                      forget_neighbours("client")),
       expect=failed("dropped", "neighbour-failed", evidence__address=mizar.GATEWAY, fix=has("bouncer")))

broken("mizar-lost-outside", "the far node drops it out of sight", policy(DNS2.address, 2, "ing"), query(),
       failed("left-node", "lost-outside", evidence__tunnel="geneve"), MIZAR_NODE1)

broken("mizar-no-bouncer", "the pod's agent knows no bouncer", client_agent(None), query(),
       dropped_for("no-bouncer", "node1", "VPC 1 has no bouncer"), MIZAR, core=True)

broken("mizar-no-bouncer-arp", "so the pod's ARP is lost first", together(client_agent(None), forget_neighbours("client")),
       query(), failed("dropped", "neighbour-failed", evidence__plugin__reason="no-bouncer"), MIZAR)

broken("mizar-unknown-bouncer", "the agent lacks its bouncer's MAC address", client_agent(2), query(),
       dropped_for("unknown-node", "node1", mizar.node_address(2)), MIZAR)

broken("mizar-unknown-vpc", "the bouncer does not know the pod's VPC", client_agent(vni=70000), query(),
       dropped_for("unknown-vpc", "node3", "does not know VPC 70000"), MIZAR, core=True)

broken("mizar-unknown-endpoint", "the bouncer does not know the Service's backend",
       change(lambda: mizar.announce(DNS1.address, None), lambda: mizar.announce(DNS1.address, 1)), query(server=LOCAL_SERVICE),
       dropped_for("unknown-endpoint", "node3", f"{DNS1.address} in VPC 1"), MIZAR)

broken("mizar-unknown-node", "the bouncer lacks the MAC address of the backend's node",
       change(lambda: mizar.introduce_node(mizar.nodes[mizar.BOUNCER], 2, known=False),
              lambda: mizar.introduce_node(mizar.nodes[mizar.BOUNCER], 2)),
       query(), dropped_for("unknown-node", "node3", mizar.node_address(2)), MIZAR)

broken("mizar-no-backends", "the Service has no backends",
       change(partial(mizar.set_service, SERVICE, None), partial(mizar.set_service, SERVICE, DNS2.address)), query(),
       dropped_for("no-backends", "node3", f"{SERVICE} in VPC 1 has no backends"), MIZAR)


@scripted("the Service has no TCP port", MIZAR)
def mizar_unknown_port(lab: Lab) -> None:
    lab.observe(query(), [answered()], True)
    lab.observe(tcp_queries([NAME], patience=0.5), [dropped_for("unknown-port", "node3", "has no tcp port 53")], False)
