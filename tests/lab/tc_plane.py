"""Puts the programs of bpf/tc_plane.bpf.c on node1, as Cilium or as Calico's eBPF mode."""

import json
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .cluster import CLIENT, DNS1, DNS2, Pod
from .faults import Fault, change, ip, tc_filter
from .libbpf import BpfObject, number
from .runtimes import cgroups
from .system import inside, run

# Netfilter knows neither, so only the programs can translate them.
SERVICE, LOCAL_SERVICE = "10.96.7.10", "10.96.7.11"
DENY_EGRESS, DENY_INGRESS = 1, 2
ENTRY = {"cilium": "cil_from_container", "calico": "cali_tc_preamble"}
IN_SOCKETS = ("cil_sock4_connect", "cil_sock4_sendmsg", "cil_sock4_recvmsg")
OWN_DEVICE = {"cilium": "cilium_host", "calico": "bpfin.cali"}


def ifindex(device: str) -> int:
    with inside("node1"):
        return socket.if_nametoindex(device)


@dataclass
class TcPlane:
    plugin: str
    programs: BpfObject

    def set_service(self, address: str, backend: Pod | None) -> None:
        frontend, own_id, count = socket.inet_aton(address), int(address.split(".")[-1]), int(bool(backend))
        target = socket.inet_aton(backend.address if backend else "0.0.0.0")
        put = self.programs.put
        for protocol in (socket.IPPROTO_UDP, socket.IPPROTO_TCP):
            if self.plugin == "cilium":
                for slot, value in enumerate((struct.pack("IH6x", 0, count), struct.pack("I8x", own_id))):
                    put("cilium_lb4_services_v2", frontend + struct.pack("!H", 53) + struct.pack("HB3x", slot, protocol), value)
                put("cilium_lb4_backends_v3", number(own_id), target + struct.pack("!H6x", 53))
            else:
                put("cali_v4_nat_fe3", number(56) + frontend + struct.pack("HB5x", 53, protocol),
                    struct.pack("II24x", own_id, count))
                put("cali_v4_nat_be", struct.pack("II", own_id, 0), target + struct.pack("H2x", 53))

    def set_way(self, pod: Pod, denied: int = 0) -> None:
        [link] = json.loads(run(pod.name, "ip -json link show eth0"))
        way = struct.pack("IBB", ifindex(pod.veth if pod.node == 1 else "eth0"), pod.node == 1, denied)
        self.programs.put("ways", socket.inet_aton(pod.address), way + bytes.fromhex(link["address"].replace(":", "")))

    def policy(self, pod: Pod, denied: int) -> Fault:
        return change(lambda: self.set_way(pod, denied), lambda: self.set_way(pod))

    def without_backends(self) -> Fault:
        return change(lambda: self.set_service(SERVICE, None), lambda: self.set_service(SERVICE, DNS2))


@contextmanager
def running(plugin: str, value_sizes: dict[str, int] | None = None, in_sockets: bool = False) -> Iterator[TcPlane]:
    """`value_sizes` gives maps another layout, as a later release might. `in_sockets` adds Cilium's cgroup programs."""
    others = ("cali_tc_preamble", "calico_tc_main") if plugin == "cilium" else ("cil_from_container",)
    plane = TcPlane(plugin, BpfObject("tc_plane", without=others + (() if in_sockets else IN_SOCKETS), value_sizes=value_sizes))
    with ExitStack() as cleanup:
        cleanup.callback(plane.programs.close)
        if plugin == "calico":
            plane.programs.put("cali_progs_ing2", number(0), number(plane.programs.program("calico_tc_main")))
            # Longer than the values of any number of CPUs.
            plane.programs.put("cali_counters5", struct.pack("II", ifindex(CLIENT.veth), 0), bytes(1 << 20))
        for program in IN_SOCKETS if in_sockets else ():
            cleanup.callback(os.close, plane.programs.attach_cgroup(cgroups(2), program))
        for pod in (CLIENT, DNS1, DNS2):
            plane.set_way(pod)
        plane.set_service(SERVICE, DNS2)
        plane.set_service(LOCAL_SERVICE, DNS1)
        device = OWN_DEVICE[plugin]
        cleanup.enter_context(ip("node1", f"link add {device} up type dummy", f"link delete {device}")())
        pinned = plane.programs.pinned(ENTRY[plugin])
        cleanup.callback(Path(pinned).unlink)
        for each in (device, "eth0", DNS1.veth, CLIENT.veth):
            cleanup.enter_context(tc_filter("ingress", f"bpf da pinned {pinned}", each)())
        yield plane
