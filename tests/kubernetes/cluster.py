"""Starts Kubernetes. The VM's own namespace is the node, and its uplink leads to a router with the upstream resolver."""

import atexit
import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..lab.cluster import MASQUERADE, MODULES, add_netns
from ..lab.servers import UPSTREAM, Mock, serve_upstream
from ..lab.system import STATE, ip, run, sysctl, wait_for
from . import api
from .api import NODE_ADDRESS, NODE_NAME

DNS_ADDRESS = "10.96.0.10"
DOMAIN = "cluster.test"  # not the usual one, so that nothing passes by assuming it
PROGRAMS = Path("/opt/kubernetes")
KUBECONFIG = STATE / "kube/config"
KUBELET_CONFIG = Path("/etc/kubernetes/lab-kubelet.yaml")
NODE_RESOLV_CONF = STATE / "resolv.conf"
WORKLOAD_IMAGE = "localhost/workload:1"
PATIENCE = 240

daemons: dict[str, subprocess.Popen[bytes]] = {}


def write(path: Path | str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def start(name: str, options: str = "") -> None:
    program = str(PROGRAMS / name) if (PROGRAMS / name).exists() else name
    with open(STATE / f"{name}.log", "a") as log:
        # Collecting garbage less often saves emulated CPU.
        daemons[name] = subprocess.Popen(["env", "GOGC=400", program, *options.split()], stdout=log, stderr=log)


def stop(name: str) -> None:
    if daemon := daemons.pop(name, None):
        daemon.kill()
        daemon.wait()


def assert_daemons_run() -> bool:
    for name, daemon in daemons.items():
        assert daemon.poll() is None, f"{name} ended:\n{(STATE / f'{name}.log').read_text()[-3000:]}"
    return True


def prepare_machine(programs: str) -> None:
    PROGRAMS.parent.mkdir(exist_ok=True)
    PROGRAMS.symlink_to(programs)
    run(None, f"modprobe -a {MODULES} nf_conntrack_netlink ip_vs_rr ip_set_hash_ipport veth dummy")
    run(None, "mount -t cgroup2 cgroup /sys/fs/cgroup")
    for folder in ("/var/lib/containerd", "/var/lib/kubelet", "/var/lib/cni", "/var/log/pods", "/etc/cni", "/dev/shm"):
        run(None, f"mount --mkdir -t tmpfs state {folder}")
    run(None, "mount --make-rshared /")
    write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
    Path("/etc/resolv.conf").unlink(missing_ok=True)
    for path in (Path("/etc/resolv.conf"), NODE_RESOLV_CONF):
        write(path, f"nameserver {UPSTREAM}\n")


def build_network() -> None:
    add_netns("router")
    sysctl(None, "net/ipv4/ip_forward", "1")
    sysctl(None, "net/ipv4/icmp_ratemask", "0")
    ip(None, f"""link set lo up
                 link add eth0 up type veth peer name node netns router
                 address add {NODE_ADDRESS}/24 dev eth0
                 route add default via 192.0.2.1""")
    ip("router", f"""link set lo up
                     link set node up
                     address add 192.0.2.1/24 dev node
                     address add {UPSTREAM}/32 dev lo
                     route add blackhole default""")
    run(None, "iptables-restore", f"*nat\n{MASQUERADE}\nCOMMIT\n")
    atexit.register(Mock("upstream", "router", serve_upstream).stop)
    write("/etc/cni/net.d/10-lab.conflist", json.dumps({"cniVersion": "0.4.0", "name": "lab", "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.1.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}))


def start_api_server() -> None:
    write(STATE / "tokens.csv", f"{api.TOKEN},admin,1,system:masters\n")
    write(KUBECONFIG, json.dumps({
        "apiVersion": "v1", "kind": "Config", "current-context": "lab",
        "clusters": [{"name": "lab",
                      "cluster": {"server": f"https://{NODE_ADDRESS}:{api.PORT}", "insecure-skip-tls-verify": True}}],
        "users": [{"name": "admin", "user": {"token": api.TOKEN}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}]}))
    start("etcd", f"--data-dir {STATE}/etcd --listen-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380 "
                  "--advertise-client-urls http://127.0.0.1:2379")
    run(None, f"openssl ecparam -name prime256v1 -genkey -noout -out {STATE}/key.pem")
    run(None, f"openssl req -x509 -key {STATE}/key.pem -subj /CN=lab -out {STATE}/certificate.pem")
    start("kube-apiserver", f"""
        --etcd-servers=http://127.0.0.1:2379 --advertise-address={NODE_ADDRESS} --service-cluster-ip-range=10.96.0.0/16
        --tls-cert-file={STATE}/certificate.pem --tls-private-key-file={STATE}/key.pem --token-auth-file={STATE}/tokens.csv
        --service-account-key-file={STATE}/key.pem --service-account-signing-key-file={STATE}/key.pem
        --service-account-issuer=lab --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
        --kubelet-preferred-address-types=InternalIP --enable-priority-and-fairness=false --profiling=false""")


def start_runtime(images: list[str]) -> None:
    write("/etc/containerd/config.toml", f"""version = 2
        [plugins."io.containerd.grpc.v1.cri"]
          sandbox_image = "{WORKLOAD_IMAGE}"
          disable_apparmor = true
          cni.bin_dir = "/usr/lib/cni"\n""")
    start("containerd")
    wait_for(lambda: assert_daemons_run() and Path("/run/containerd/containerd.sock").exists(), "containerd", PATIENCE)
    for image in images:
        run(None, f"ctr -n k8s.io images import {image}")


def start_kubelet() -> None:
    write(KUBELET_CONFIG, f"""apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {{anonymous: {{enabled: true}}, webhook: {{enabled: false}}}}
authorization: {{mode: AlwaysAllow}}
tlsCertFile: {STATE}/certificate.pem
tlsPrivateKeyFile: {STATE}/key.pem
cgroupDriver: cgroupfs
clusterDNS:
- {DNS_ADDRESS}
clusterDomain: {DOMAIN}
resolvConf: {NODE_RESOLV_CONF}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
evictionHard: {{memory.available: 1Mi}}
imageGCHighThresholdPercent: 100
""")
    start("kubelet", f"--config={KUBELET_CONFIG} --kubeconfig={KUBECONFIG} --node-ip={NODE_ADDRESS}")


def use_proxy_mode(mode: str) -> None:
    """Replaces a kube-proxy that runs in another mode, with all that it wrote."""
    if running := daemons.get("kube-proxy"):
        if f"--proxy-mode={mode}" in str(running.args):
            return
        stop("kube-proxy")
        run(None, "nft -f -", "flush ruleset\n")
        run(None, "ipvsadm -C")
        run(None, "ip link delete kube-ipvs0", check=False)
        run(None, "iptables-restore", f"*nat\n{MASQUERADE}\nCOMMIT\n")
    start("kube-proxy", f"--kubeconfig={KUBECONFIG} --proxy-mode={mode} --cluster-cidr=10.244.0.0/16 --conntrack-max-per-core=0")


@contextmanager
def scheduling() -> Iterator[None]:
    """Only the DaemonSet needs these two, and the emulated CPU has no time to spare."""
    common = f"--kubeconfig={KUBECONFIG} --leader-elect=false --secure-port=0"
    start("kube-controller-manager", f"{common} --controllers=daemonset-controller")
    start("kube-scheduler", common)
    try:
        yield
    finally:
        stop("kube-controller-manager")
        stop("kube-scheduler")


def start_control_plane(programs: str, images: list[str]) -> None:
    prepare_machine(programs)
    build_network()
    start_api_server()
    start_runtime(images)


def start_node() -> None:
    wait_for(lambda: assert_daemons_run() and api.exists("/api/v1/namespaces/kube-system"), "the API server", PATIENCE, 1)
    start_kubelet()
    use_proxy_mode("iptables")
    wait_for(lambda: assert_daemons_run() and api.exists(f"/api/v1/nodes/{NODE_NAME}"), "the node", PATIENCE, 1)
