"""Makes the lab's namespaces look like pods, with the files and cgroups that container runtimes leave."""

import ctypes
import hashlib
import json
import os
import shutil
import signal
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .cluster import SERVICE
from .faults import Fault, change, together
from .system import HOST_NETNS, STATE, fork, kill, libc, netns_path, require_own_kernel, run, wait_for

RESOLV_CONF = f"search shop.svc.cluster.local svc.cluster.local cluster.local\nnameserver {SERVICE}\noptions ndots:5\n"
CONTAINERD, K3S, MICROK8S = "/run/containerd", "/run/k3s/containerd", "/var/snap/microk8s/common/run/containerd"
CLONE_NEWIPC = 0x08000000


def file(path: Path | str, text: str) -> Fault:
    def write() -> None:
        # Only these are the lab's own under tools/test --host, and a link may lead out of them.
        assert not HOST_NETNS or Path(path).resolve().parts[1] in ("etc", "var", "run"), f"{path} is the machine's"
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    return change(write, Path(path).unlink)


def node_resolver(address: str) -> Fault:
    own, kept = Path("/etc/resolv.conf"), Path("/etc/resolv.conf.kept")
    return together(change(lambda: own.rename(kept), lambda: kept.rename(own)), file(own, f"nameserver {address}\n"))


@cache
def cgroups(version: int) -> Path:
    require_own_kernel("make cgroups")
    folder = STATE / f"cgroup{version}"
    run(None, f"mount --mkdir {'-t cgroup2' if version == 2 else '-t cgroup -o none,name=lab'} cgroup {folder}")
    return folder


@dataclass
class Sandbox:
    pod: str  # NS/NAME
    netns: str
    resolv_conf: str = RESOLV_CONF

    @property
    def uid(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_DNS, self.pod))

    @property
    def id(self) -> str:
        return hashlib.sha256(self.pod.encode()).hexdigest()

    @property
    def root(self) -> Path:
        return STATE / self.id

    def cni_result(self, address: str) -> Fault:
        namespace, name = self.pod.split("/")
        return file(f"/var/lib/cni/results/k8s-pod-network-{self.id}-eth0", json.dumps({
            "kind": "cniCacheV1", "containerId": self.id,
            "cniArgs": [["K8S_POD_NAMESPACE", namespace], ["K8S_POD_NAME", name], ["K8S_POD_UID", self.uid]],
            "result": {"interfaces": [{"name": "eth0", "sandbox": f"/var{netns_path(self.netns)}"}],
                       "ips": [{"address": f"{address}/32"}]}}))

    def bundle(self, folder: str, keys: tuple[str, str]) -> Fault:
        resolv_conf = STATE / f"{self.id}.conf"
        return together(file(resolv_conf, self.resolv_conf), file(f"{folder}/config.json", json.dumps({
            "annotations": dict(zip(keys, self.pod.split("/"))),
            "mounts": [{"destination": "/etc/resolv.conf", "source": str(resolv_conf)}],
            "linux": {"namespaces": [{"type": "pid"}, {"type": "network", "path": f"/var{netns_path(self.netns)}"}]}})))

    def containerd(self, state: str = CONTAINERD) -> Fault:
        return self.bundle(f"{state}/io.containerd.runtime.v2.task/k8s.io/{self.id}",
                           ("io.kubernetes.cri.sandbox-namespace", "io.kubernetes.cri.sandbox-name"))

    def crio(self) -> Fault:
        return self.bundle(f"/run/containers/storage/overlay-containers/{self.id}/userdata",
                           ("io.kubernetes.pod.namespace", "io.kubernetes.pod.name"))

    def join_cgroup(self, version: int) -> None:
        """Version 2 as the systemd driver names it, and version 1 as cgroupfs does."""
        folder = cgroups(version) / (f"kubepods/burstable/pod{self.uid}/{self.id}" if version == 1 else
                                     f"kubepods.slice/kubepods-pod{self.uid.replace('-', '_')}.slice/crio-{self.id}.scope")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "cgroup.procs").write_text(str(os.getpid()))

    def container(self, version: int = 2, work: Callable[[], object] = signal.pause) -> Fault:
        """A process with a cgroup, a root and an IPC namespace of its own, and its pod's log folder."""
        def live() -> None:
            self.join_cgroup(version)
            assert libc.unshare(CLONE_NEWIPC) == 0, ctypes.get_errno()
            os.chroot(self.root)
            Path("/ready").touch()
            work()

        @contextmanager
        def fault() -> Iterator[None]:
            cgroups(version)
            (self.root / "etc").mkdir(parents=True)
            (self.root / "etc/resolv.conf").write_text(self.resolv_conf)
            pid = fork("app", self.netns, live)
            try:
                wait_for((self.root / "ready").exists, "the container")
                yield
            finally:
                kill(pid)
                shutil.rmtree(self.root)
        return together(file(f"/var/log/pods/{self.pod.replace('/', '_')}_{self.uid}/0.log", ""), fault)
