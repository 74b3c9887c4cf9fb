"""A second node in the same kernel, with its own network, mounts and processes, and its own three daemons."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..lab.cluster import MASQUERADE, add_netns
from ..lab.system import STATE, ip, netns_path, run, sysctl, wait_for
from . import api
from .cluster import KUBECONFIG, KUBELET_CONFIG, PATIENCE, PROGRAMS, write
from .workloads import Pod

NAME, ADDRESS, GATEWAY, PODS = "far", "203.0.113.12", "203.0.113.1", "10.244.2.0/24"
OWN_FOLDERS = "/var/lib/containerd /var/lib/kubelet /var/lib/cni /var/log/pods /run/containerd /run/netns /etc/cni"


def connect() -> None:
    add_netns(NAME)
    for netns in (NAME, "router"):
        sysctl(netns, "net/ipv4/ip_forward", "1")
    ip(NAME, f"""link set lo up
                 link add eth0 up type veth peer name {NAME} netns router
                 address add {ADDRESS}/24 dev eth0
                 route add default via {GATEWAY}""")
    ip("router", f"""link set {NAME} up
                     address add {GATEWAY}/24 dev {NAME}
                     route replace 10.244.1.0/24 via {api.NODE_ADDRESS}
                     route add {PODS} via {ADDRESS}""")
    run(NAME, "iptables-restore", f"*nat\n{MASQUERADE}\nCOMMIT\n")


def boot_script() -> Path:
    network = json.loads(Path("/etc/cni/net.d/10-lab.conflist").read_text())
    network["plugins"][0]["ipam"]["subnet"] = PODS
    write(STATE / "far/10-lab.conflist", json.dumps(network))
    # A kubelet removes the cgroups of pods that it does not know.
    write(STATE / "far/kubelet.yaml", KUBELET_CONFIG.read_text() + "cgroupsPerQOS: false\nenforceNodeAllocatable: []\n")
    write(STATE / "far/boot", f"""set -e
        hostname {NAME}
        for folder in {OWN_FOLDERS}; do mount --mkdir -t tmpfs state $folder; done
        mount --make-rshared /
        install -D -t /etc/cni/net.d {STATE}/far/10-lab.conflist
        export GOGC=400
        containerd &
        until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
        for image in build/workload-image.tar build/dnstrace-image.tar; do ctr -n k8s.io images import $image; done
        {PROGRAMS}/kube-proxy --kubeconfig={KUBECONFIG} --cluster-cidr=10.244.0.0/16 --conntrack-max-per-core=0 &
        {PROGRAMS}/kubelet --config={STATE}/far/kubelet.yaml --kubeconfig={KUBECONFIG} --node-ip={ADDRESS} &
        wait""")
    return STATE / "far/boot"


@dataclass
class Node:
    pid: int

    def start_in(self, pod: Pod, *command: str) -> subprocess.Popen[bytes]:
        """Unlike `kubectl exec`, it leaves the emulated CPU to the tracers."""
        script = f'exec nsenter -t $(cat {pod.pid_file}) -m -n -i -u "$@"'
        return subprocess.Popen(["nsenter", f"--mount=/proc/{self.pid}/ns/mnt", f"--pid=/proc/{self.pid}/ns/pid_for_children",
                                 "sh", "-c", script, "sh", *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


@contextmanager
def running() -> Iterator[Node]:
    connect()
    log = STATE / "far.log"
    with log.open("w") as output:
        node = subprocess.Popen(["nsenter", f"--net={netns_path(NAME)}", "unshare", "--mount", "--uts", "--pid", "--kill-child",
                                 "--mount-proc", "sh", boot_script()], stdout=output, stderr=output)
    try:
        wait_for(lambda: node.poll() is not None or api.exists(f"/api/v1/nodes/{NAME}"), "the second node", PATIENCE, 1)
        assert node.poll() is None, log.read_text()[-3000:]
        wait_for(lambda: "kube-dns" in run(NAME, "iptables-save"), "its kube-proxy", PATIENCE, 1)
        yield Node(node.pid)
    except AssertionError as error:
        raise AssertionError(f"{error}\nThe second node's log ends:\n{log.read_text()[-3000:]}") from error
    finally:
        node.kill()
        node.wait()
        api.request("DELETE", f"/api/v1/nodes/{NAME}")
