"""Settings of a Linux bridge that keep two ports apart, and Open vSwitch with its real daemon."""

from ..cluster import CLIENT, DNS1, LOCAL_SERVICE, Layout
from ..expect import answered, failed, has, netns
from ..faults import Fault, commands, forget_neighbours, ip, together
from ..open_vswitch import POD, PORT, Switch
from ..scenario import Lab, Setup, broken, scripted, seen_from
from ..servers import NAME
from ..system import kernel_version, run
from ..traffic import dig, query, tcp_queries

BRIDGED = Setup(Layout(pods="bridged"))


def port(device: str, setting: str, usual: str) -> Fault:
    return commands("node1", f"bridge link set dev {device} {setting}", f"bridge link set dev {device} {usual}")


ISOLATED = together(*(port(pod.veth, "isolated on", "isolated off") for pod in (CLIENT, DNS1)))
FILTERING = ip("node1", "link set cni0 type bridge vlan_filtering 1", "link set cni0 type bridge vlan_filtering 0")


@scripted("a bridge that has forgotten its ports floods a query that it has just translated", BRIDGED, core=True)
def bridge_floods(lab: Lab) -> None:
    for traffic in (query(server=LOCAL_SERVICE), query(server=LOCAL_SERVICE), tcp_queries([NAME], LOCAL_SERVICE)):
        lab.observe(traffic, [answered(client__netns=netns("client"), backend__netns=netns("dns1"))], True)
        run("node1", "ip link set cni0 type bridge fdb_flush")


broken("bridge-drop", "the client's and the server's ports are isolated", ISOLATED, query(server=DNS1.address), setup=BRIDGED,
       core=True, expect=failed("dropped", "bridge-drop", evidence__bridge="cni0", evidence__setting="isolated"))

broken("bridge-drop-arp", "the same, where ARP is what the bridge refuses", together(ISOLATED, forget_neighbours("client")),
       query(server=DNS1.address), failed("dropped", "bridge-drop", symptom="neighbour-failed"), BRIDGED)

broken("bridge-drop-state", "the client's port is still learning", port(CLIENT.veth, "state 2", "state 3"), query(),
       failed("dropped", "bridge-drop", evidence__device=CLIENT.veth, explanation=has("learning")), BRIDGED)

broken("bridge-drop-vlan", "the server's port is in another VLAN", traffic=query(server=LOCAL_SERVICE), setup=BRIDGED,
       given=FILTERING, expect=failed("dropped", "bridge-drop", evidence__device=DNS1.veth, evidence__setting="vlan"),
       fault=commands("node1", f"bridge vlan del dev {DNS1.veth} vid 1", f"bridge vlan add dev {DNS1.veth} vid 1 pvid untagged"))


@scripted("a pod on Open vSwitch is answered; then a flow drops its queries; then the daemon is gone", seen_from("node1"))
def ovs_drop(lab: Lab) -> None:
    with Switch() as switch:
        # The first packet of a flow goes through the daemon, and later ones do not.
        for traffic in (query(POD), query(POD), dig(POD, options="+tcp")):
            lab.observe(traffic, [answered()], True)
        run("node1", "ovs-ofctl add-flow br-int priority=100,udp,tp_dst=53,actions=drop")
        run("node1", "ovs-appctl revalidator/purge")
        lab.observe(query(POD), [failed("dropped", "ovs-drop", confidence="inferred", evidence__device=PORT)], False)
        lab.observe(query(POD), [failed("dropped", "ovs-drop", evidence__device=PORT,
                                        evidence__dropped_by="flow" if kernel_version() >= (6, 6) else None)], False)
        switch.kill_daemon()
        lab.observe(query(POD), [failed("dropped", "ovs-drop", evidence__dropped_by="upcall")], False)
