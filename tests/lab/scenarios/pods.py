"""Pods' names, from the node's files alone."""

import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

from .. import messages
from ..cluster import ALT, CLIENT, DNS1, DNS2, LOCAL_SERVICE, SERVICE, WEB, Pod
from ..expect import answered, failed
from ..faults import Fault, dnsmasq_frozen, iptables, new_pod, together
from ..runtimes import K3S, MICROK8S, Sandbox, file
from ..scenario import Lab, scripted
from ..servers import NAME
from ..system import CLONE_NEWNET, inode, inside, libc, netns_path, run, wait_for
from ..tracer import Record, Tracer
from ..traffic import getaddrinfo, in_turn, probe, query

PR_SET_PDEATHSIG = 1
# As on a kernel before 5.6.
WITHOUT_OPENAT2 = ("strace", "-o", "/dev/null", "--trace=openat2", "--inject=openat2:error=ENOSYS")
CART, COREDNS = Sandbox("shop/cart", CLIENT.name), Sandbox("kube-system/coredns", DNS1.name)
JOB = Pod("job", 1, 22)


def list_pods(lab: Lab, *prefix: str) -> tuple[dict[str, Record], str]:
    with inside("node1"):
        done = subprocess.run([*prefix, lab.binary, "pods", "-o", "json"], capture_output=True, text=True, timeout=60,
                              check=True)
    warnings = "".join(line for line in done.stderr.splitlines(keepends=True) if "warning" in line)
    return {each["pod"]: each for each in map(json.loads, done.stdout.splitlines())}, warnings


@scripted("each runtime's files are enough to name a pod, and so is a cgroup of either version", core=True)
def pod_sources(lab: Lab) -> None:
    assert list_pods(lab) == ({}, "")
    for source in (CART.cni_result(CLIENT.address), CART.containerd(), CART.containerd(K3S), CART.containerd(MICROK8S),
                   CART.crio(), CART.container(1), CART.container(2)):
        with source():
            pods, log = list_pods(lab)
        assert list(pods) == [CART.pod] and not log, (pods, log)
        assert pods[CART.pod]["addresses"] == [CLIENT.address, CLIENT.address6] and pods[CART.pod]["nameservers"] == [SERVICE]


@scripted("a namespace that a pod makes for itself is not the pod's, nor is a visitor's resolv.conf")
def pod_visitors(lab: Lab) -> None:
    def make_namespace() -> None:
        if os.fork() == 0:
            libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            time.sleep(0.1)
            if os.fork() == 0:
                libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
                libc.unshare(CLONE_NEWNET)
                Path("/nested").touch()
        signal.pause()
    with CART.container(2, make_namespace)():
        wait_for((CART.root / "nested").exists, "the nested namespace")
        with Sandbox("default/debugger", CLIENT.name, "nameserver 192.0.2.66").container()():
            [pod] = map(json.loads, run("node1", f"{lab.binary} pods -o json").splitlines())
    assert (pod["pod"], pod["netns"], pod["nameservers"]) == (CART.pod, inode(CLIENT.name), [SERVICE]), pod


@scripted("a stale file names no pod, and a half-written one is named in a warning")
def pod_files_stale(lab: Lab) -> None:
    broken = "/var/lib/cni/results/k8s-pod-network-half-eth0"
    with together(CART.crio(), Sandbox("old/gone", "no-such").cni_result(WEB.address),
                  Sandbox("old/replaced", WEB.name).cni_result("10.244.1.99"), file(broken, '{"cniArgs": [["K8S_'))():
        pods, log = list_pods(lab)
    assert list(pods) == [CART.pod] and broken in log and log.count("\n") == 1, (pods, log)


@scripted("a pod's symlink stays inside the pod, and its FIFO or device is not opened")
def pod_files_hostile(lab: Lab) -> None:
    own = CART.root / "etc/resolv.conf"
    with CART.container()(), file("/run/secret", "nameserver 192.0.2.66\nsecret\n")():
        for command in ("ln -s /run/secret {}", f"ln -s {'../' * 9}run/secret {{}}", "ln -s resolv.conf {}", "mkfifo {}",
                        "mknod {} c 1 5", "truncate -s 1T {}"):
            own.unlink()
            run(None, command.format(own))
            for pods, log in (list_pods(lab), list_pods(lab, *WITHOUT_OPENAT2)):
                assert pods[CART.pod]["nameservers"] == [] and "/etc/resolv.conf" in log and "secret" not in log, (pods, log)
        own.unlink()
        own.symlink_to("/inner")
        (CART.root / "inner").write_text("# ours\r\nnameserver\tfe80::1%eth0")
        for pods, _ in (list_pods(lab), list_pods(lab, *WITHOUT_OPENAT2)):
            assert pods[CART.pod]["nameservers"] == ["fe80::1%eth0"]


@scripted("a nameserver line that ends with CR LF, which glibc passes over, gets a warning")
def pod_files_crlf(lab: Lab) -> None:
    with new_pod(Pod("dos", 1, 21))():
        for ending, works in (("\n", True), ("\r\n", False)):
            text = f"nameserver {SERVICE}{ending}"
            Path("/etc/netns/dos/resolv.conf").write_text(text)
            assert getaddrinfo("dos")() == works
            with Sandbox("shop/dos", "dos", text).crio()():
                pods, log = list_pods(lab)
            assert pods["shop/dos"]["nameservers"] == [SERVICE] and ("glibc" in log) != works, log


@scripted("--node-netns leaves out the other node's pods")
def pods_of_one_node(lab: Lab) -> None:
    with CART.crio()(), Sandbox("kube-system/far", DNS2.name).crio()():
        text = run("node1", f"{lab.binary} pods --node-netns node2")
    assert "kube-system/far" in text and CART.pod not in text, text


@scripted("the host's files may be under another root")
def host_root(lab: Lab) -> None:
    hide = ('mkdir -p /run/lab/host && mount --rbind / /run/lab/host && mount --make-rprivate / && '
            'mount -t tmpfs none /run/containers && exec "$@"')
    with CART.crio()():
        for root, count in (("/run/lab/host", 1), ("/", 0)):
            text = run("node1", f"unshare -m sh -c '{hide}' sh {lab.binary} pods -o json --host-root {root}")
            assert text.count(CART.pod) == count, text


def job_named(name: str) -> Fault:
    return together(new_pod(JOB), Sandbox(name, JOB.name).cni_result(JOB.address))


def expect_job(name: str, outcome: str, lab: Lab, tracer: Tracer) -> None:
    since = time.time()
    assert not query(JOB.name, "203.0.113.1", patience=0.5)()
    tracer.process.send_signal(signal.SIGCONT)
    lab.expect(since, [{"client__pod": name, "target__address": "203.0.113.1", "outcome": outcome}], tracer)


def replace_pod_while_asleep(outcome: str, lab: Lab, tracer: Tracer) -> None:
    """Each pod has the last one's address and path, and as a rule its inode number."""
    for name in ("batch/first", "batch/second", "batch/third"):
        with job_named(name)():
            expect_job(name, outcome, lab, tracer)
            tracer.process.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
    tracer.process.send_signal(signal.SIGCONT)


@scripted("a pod that replaces another gets its own name under --node-netns too")
def pod_replaced_in_view(lab: Lab) -> None:
    with lab.trace("--node-netns", netns_path("node1")) as tracer:
        replace_pod_while_asleep("left-node", lab, tracer)


@scripted("both ends and each hop are named, for pods that start or die meanwhile and on the host's network", core=True)
def pod_names(lab: Lab) -> None:
    with CART.containerd()(), COREDNS.crio()(), lab.trace() as tracer:
        lab.observe(query(server=LOCAL_SERVICE), [answered(
            client__pod=CART.pod, target__pod=None, backend__pod=COREDNS.pod, backend__process="dnsmasq",
            hops__pod=COREDNS.pod, hops__process="dnsmasq")], True, tracer)
        lab.observe(query("node1"), [answered(client__pod=None)], True, tracer)

        replace_pod_while_asleep("dropped", lab, tracer)
        with dnsmasq_frozen(DNS1.name)(), job_named("batch/brief")():
            # The first verdict shows that the tracer has seen the pod, which dies before the second.
            expect_job("batch/brief", "dropped", lab, tracer)
            since = time.time()
            assert not query(JOB.name, DNS1.address, patience=0.1)()
        lab.expect(since, [{"client__pod": "batch/brief", "outcome": "unanswered"}], tracer)

        def ask_from_child() -> None:
            if os.fork() == 0:
                with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
                    client.sendto(messages.question(NAME, 1), (SERVICE, 53))
                os._exit(0)
            os.wait()
            signal.pause()
        since = time.time()
        with Sandbox("kube-system/agent", "node1").container(1, ask_from_child)():
            lab.expect(since, [{"client__pod": "kube-system/agent", "client__process": "app"}], tracer)


@scripted("--pod and -n match either end, --ignore takes a namespace, and an unknown pod is an error")
def pod_filters(lab: Lab) -> None:
    with together(CART.containerd(), COREDNS.crio(), Sandbox("default/web", WEB.name).crio(),
                  Sandbox("shop/till", ALT.name).crio())():
        with inside("node1"):
            done = subprocess.run(lab.command("--pod", "shop/crat"), capture_output=True, text=True)
        assert done.returncode == 2 and "did you mean shop/cart" in done.stderr, done
        with lab.trace("--pod", COREDNS.pod, "--pod", "shop/c*", "-n", "shop", "--ignore", "firewall-rule:shop",
                       "--kind", "dns") as tracer:
            others = in_turn(query(WEB.name), query(WEB.name, LOCAL_SERVICE), query(ALT.name), probe())
            lab.observe(in_turn(others, query(), query(ALT.name, LOCAL_SERVICE)),
                        [answered(client__pod=CART.pod), answered(client__pod="shop/till")], True, tracer)
            with iptables("node1", f"-A FORWARD -d {DNS2.address} -j DROP")():
                lab.observe(query(), [failed("dropped", "firewall-rule", ignored=True)], False, tracer)
