"""Wires pods as Mizar does, with the programs of bpf/mizar.bpf.c. node3 has no pods, and is the bouncer."""

import socket
from contextlib import ExitStack

from .libbpf import BpfObject, number
from .system import inside, ip, run

SUBNET, GATEWAY, BOUNCER = "10.244.0.0/16", "10.244.0.1", 3
DENY_EGRESS, DENY_INGRESS = 1, 2
nodes: dict[int, BpfObject] = {}


def node_address(node: int) -> str:
    return f"192.0.2.1{node}"


def mac_of(address: str, kind: int = 0) -> bytes:
    return bytes([2, kind]) + socket.inet_aton(address)


def add_node(node: int, cleanup: ExitStack) -> None:
    path = nodes[node] = BpfObject("mizar")
    cleanup.callback(path.close)
    path.put("this_node", number(0), socket.inet_aton(node_address(node)) + socket.inet_aton(node_address(BOUNCER)))
    path.put("stages", number(0), number(path.program("_transit")))
    for other in (1, 2, BOUNCER):
        path.put("node_macs", socket.inet_aton(node_address(other)), mac_of(node_address(other), 1))
    ip(f"node{node}", f"link set eth0 address {mac_of(node_address(node), 1).hex(':')}")
    with inside(f"node{node}"):
        path.put("devices", number(0), number(socket.if_nametoindex("eth0")))
    path.attach_xdp(f"node{node}", "eth0", "_transit")
    if node == BOUNCER:
        path.put("stages", number(1), number(path.program("_transit_scaled_endpoint")))
        announce(GATEWAY, BOUNCER)


def announce(address: str, node: int | None) -> None:
    """Tells the bouncer which node hosts an address, or makes it forget."""
    entry = socket.inet_aton(node_address(node)) + mac_of(address) + bytes(2) if node else None
    nodes[BOUNCER].put("endpoints", socket.inet_aton(address), entry)


def add_endpoint(node: int, veth: str, netns: str, device: str, address: str) -> None:
    ip(f"node{node}", f"link add {veth} up type veth peer name {device} address {mac_of(address).hex(':')} netns {netns}")
    run(netns, f"ethtool -K {device} tx off tso off gso off")
    with inside(f"node{node}"):
        slot = socket.if_nametoindex(veth)
        nodes[node].put("devices", number(slot), number(slot))
    nodes[node].put("hosted", socket.inet_aton(address), number(slot) + mac_of(address) + bytes(2))
    nodes[node].attach_xdp(f"node{node}", veth, "_agent")
    announce(address, node)


def add_pod(name: str, node: int, address: str) -> None:
    add_endpoint(node, f"veth-{name}", name, "eth0", address)
    ip(name, f"link set lo up\nlink set eth0 up\naddress add {address}/16 dev eth0\nroute add default via {GATEWAY} proto static")


def add_host_endpoint(node: int) -> None:
    add_endpoint(node, "vehost-1", f"node{node}", "ehost-1", node_address(node))
    ip(f"node{node}", f"link set ehost-1 up\naddress add {node_address(node)}/32 dev ehost-1\nroute add {SUBNET} dev ehost-1")


def set_service(address: str, backend: str | None) -> None:
    nodes[BOUNCER].put("services", socket.inet_aton(address), socket.inet_aton(backend or "0.0.0.0"))


def set_policy(node: int, address: str, denied: int) -> None:
    nodes[node].put("policies", socket.inet_aton(address), number(denied))
