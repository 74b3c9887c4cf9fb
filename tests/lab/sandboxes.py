"""Pods that are not a veth in front of the kernel's own stack."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from .cluster import Pod, add_netns
from .faults import Fault, change
from .system import STATE, Skip, ip, kill, netns_path, run
from .wire import lay_wire


def on_the_uplink(name: str, kind: str, address: str) -> Fault:
    """A macvlan or ipvlan pod on node1's eth0."""
    def add() -> None:
        add_netns(name)
        ip("node1", f"link add link eth0 name net1 netns {name} type {kind}")
        ip(name, f"link set lo up\nlink set net1 up\naddress add {address}/24 dev net1\nroute add default via 192.0.2.1")
    return change(add, lambda: ip(name, f"link delete net1\nnetns delete {name}"))


@contextmanager
def virtual_machine(name: str, address: str) -> Iterator[None]:
    """Behind a tap device of node1, which sees none of its sockets."""
    add_netns(name)
    wire = lay_wire("node1", f"tap-{name}", name, "eth0")
    try:
        ip("node1", f"link set tap-{name} up\naddress add 169.254.1.2/32 dev tap-{name}\nroute add {address} dev tap-{name}")
        ip(name, f"link set eth0 up\naddress add {address}/32 dev eth0\nroute add default via 169.254.1.2 dev eth0 onlink")
        yield
    finally:
        kill(wire)
        ip(None, f"netns delete {name}")


@contextmanager
def gvisor(pod: Pod, *command: str) -> Iterator[subprocess.Popen[str]]:
    """runsc takes the pod's addresses off its veth, and moves frames through a packet socket."""
    if not shutil.which("runsc"):
        raise Skip("runsc is not installed")
    if run(pod.name, "sysctl -n net.core.rmem_default", check=False):
        raise Skip("the distribution's runsc takes every network namespace of this kernel for the root one")
    bundle = STATE / pod.name
    bundle.mkdir(exist_ok=True)
    (bundle / "config.json").write_text(json.dumps({
        "ociVersion": "1.0.0", "root": {"path": "/", "readonly": True},
        "process": {"args": command, "cwd": os.getcwd(), "env": ["PATH=/usr/sbin:/usr/bin"], "user": {"uid": 0, "gid": 0},
                    "capabilities": {kind: ["CAP_NET_BIND_SERVICE"] for kind in ("bounding", "effective", "permitted")}},
        "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}, {"type": "network", "path": netns_path(pod.name)}]}}))
    runsc = f"runsc --root {bundle}/state --ignore-cgroups"
    with subprocess.Popen([*runsc.split(), "run", "--bundle", bundle, pod.name], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as sandbox:
        try:
            yield sandbox
        finally:
            run(None, f"{runsc} delete --force {pod.name}", check=False)
