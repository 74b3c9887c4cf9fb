"""Wires pods as Mizar does, with the programs of bpf/mizar.bpf.c. node3 has no pods, and is the bouncer."""

import socket
import struct
from contextlib import ExitStack

from .libbpf import BpfObject, number
from .system import inside, ip, run

SUBNET, GATEWAY, BOUNCER, VNI = "10.244.0.0/16", "10.244.0.1", 3, 1
NODE, POD, SCALED = range(3)
SHARED_WITH_AGENTS = ("this_node", "stages", "devices", "rewrites", "ep_host_cache", "eg_vsip_enforce_map")
nodes: dict[int, BpfObject] = {}
agents: dict[str, BpfObject] = {}


def node_address(node: int) -> str:
    return f"192.0.2.1{node}"


def mac_of(address: str, kind: int = 0) -> bytes:
    return bytes([2, kind]) + socket.inet_aton(address)


def key_of(address: str, vni: int = VNI) -> bytes:
    return struct.pack("Q", vni) + socket.inet_aton(address)


def addresses(*each: str) -> bytes:
    return (number(len(each)) + b"".join(map(socket.inet_aton, each))).ljust(516, b"\0")


def endpoint(kind: int, mac: bytes, *remotes: str, slot: int = -1) -> bytes:
    return number(kind) + addresses(*remotes) + struct.pack("i", slot) + mac + bytes(2)


def introduce_node(program: BpfObject, node: int, known: bool = True) -> None:
    address = node_address(node)
    program.put("endpoints_map", key_of(address, 0), endpoint(NODE, mac_of(address, 1)) if known else None)


def close_agents() -> None:
    while agents:
        agents.popitem()[1].close()


def add_node(node: int, cleanup: ExitStack) -> None:
    path = nodes[node] = BpfObject("mizar", without=("_agent",))
    cleanup.callback(path.close)
    cleanup.callback(close_agents)
    address = node_address(node)
    path.put("this_node", number(0), socket.inet_aton(address) + mac_of(address, 1) + bytes(2))
    path.put("stages", number(0), number(path.program("_transit")))
    for other in (1, 2, BOUNCER):
        introduce_node(path, other)
    ip(f"node{node}", f"link set eth0 address {mac_of(address, 1).hex(':')}")
    with inside(f"node{node}"):
        path.put("devices", number(0), number(socket.if_nametoindex("eth0")))
    path.attach_xdp(f"node{node}", "eth0", "_transit")
    if node == BOUNCER:
        path.put("stages", number(1), number(path.program("_transit_scaled_endpoint")))
        announce(GATEWAY, BOUNCER)


def announce(address: str, node: int | None) -> None:
    """Tells the bouncer which node hosts an address, or makes it forget."""
    nodes[BOUNCER].put("endpoints_map", key_of(address), endpoint(POD, mac_of(address), node_address(node)) if node else None)


def configure_agent(address: str, bouncer: int | None = BOUNCER, vni: int = VNI) -> None:
    bouncers = addresses(node_address(bouncer)) if bouncer else addresses()
    agents[address].put("agentmetadata_map", number(0), bytes(48) + bouncers + key_of(address, vni) + bytes(540))


def add_endpoint(node: int, veth: str, netns: str, device: str, address: str) -> None:
    ip(f"node{node}", f"link add {veth} up type veth peer name {device} address {mac_of(address).hex(':')} netns {netns}")
    run(netns, f"ethtool -K {device} tx off tso off gso off")
    with inside(f"node{node}"):
        slot = socket.if_nametoindex(veth)
        nodes[node].put("devices", number(slot), number(slot))
    nodes[node].put("endpoints_map", key_of(address), endpoint(POD, mac_of(address), node_address(node), slot=slot))
    agents[address] = BpfObject("mizar", without=("_transit", "_transit_scaled_endpoint"),
                                shared={name: nodes[node].map(name) for name in SHARED_WITH_AGENTS})
    configure_agent(address)
    introduce_node(agents[address], BOUNCER)
    agents[address].attach_xdp(f"node{node}", veth, "_agent")
    announce(address, node)


def add_pod(name: str, node: int, address: str) -> None:
    add_endpoint(node, f"veth-{name}", name, "eth0", address)
    ip(name, f"link set lo up\nlink set eth0 up\naddress add {address}/16 dev eth0\nroute add default via {GATEWAY} proto static")


def add_host_endpoint(node: int) -> None:
    add_endpoint(node, "vehost-1", f"node{node}", "ehost-1", node_address(node))
    ip(f"node{node}", f"link set ehost-1 up\naddress add {node_address(node)}/32 dev ehost-1\nroute add {SUBNET} dev ehost-1")


def set_service(address: str, backend: str | None) -> None:
    nodes[BOUNCER].put("endpoints_map", key_of(address), endpoint(SCALED, mac_of(address), *[backend] if backend else []))
    nodes[BOUNCER].put("port_map", key_of(address) + struct.pack("!HB", 53, socket.IPPROTO_UDP), struct.pack("!Hxx", 53))


def set_policy(node: int, address: str, direction: str, denied: bool) -> None:
    """`direction` is "eg" or "ing"."""
    nodes[node].put(f"{direction}_vsip_enforce_map", key_of(address), b"\1" if denied else None)
