"""The cluster's pods and Services."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from ..lab.system import STATE, wait_for
from . import api
from .api import NODE_NAME, Object
from .cluster import DNS_ADDRESS, DOMAIN, KUBECONFIG, PATIENCE, PROGRAMS, WORKLOAD_IMAGE, assert_daemons_run, write

DNS_SERVICE = "kube-system/kube-dns"
API_NAME = f"kubernetes.default.svc.{DOMAIN}"
WEB_PORT = 8080
DNS_PORTS = [{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53, "protocol": "TCP"}]
SLICES = "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices"


@dataclass
class Pod:
    name: str
    container: Object = field(default_factory=dict)
    spec: Object = field(default_factory=dict)
    status: Object = field(default_factory=dict)

    @property
    def address(self) -> str:
        return str(self.status["podIP"])

    @property
    def pid_file(self) -> Path:
        identifier = self.status["containerStatuses"][0]["containerID"].removeprefix("containerd://")
        return Path(f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{identifier}/init.pid")

    @property
    def pid(self) -> int:
        return int(self.pid_file.read_text())

    def create(self) -> None:
        folders = {"usr": ("/usr", "/usr"), "programs": (PROGRAMS.resolve(), "/programs"), "config": (KUBECONFIG.parent, "/kube")}
        api.create("pods", self.name, {
            "nodeName": NODE_NAME, "terminationGracePeriodSeconds": 0, "enableServiceLinks": False,
            "volumes": [{"name": name, "hostPath": {"path": str(outside)}} for name, (outside, _) in folders.items()],
            "containers": [{"name": "main", "image": WORKLOAD_IMAGE, **self.container, "volumeMounts": [
                {"name": name, "mountPath": inside, "readOnly": True} for name, (_, inside) in folders.items()]}],
            **self.spec})

    def refresh(self) -> Object:
        self.status = api.call("GET", api.path_of("pods", self.name))["status"]
        return self.status

    def is_ready(self) -> bool:
        return any(each["ready"] for each in self.refresh().get("containerStatuses", [])) and "podIP" in self.status

    def wait_until_ready(self) -> None:
        wait_for(lambda: assert_daemons_run() and self.is_ready(), f"pod {self.name}", PATIENCE, 1)

    def delete(self) -> None:
        api.call("DELETE", api.path_of("pods", self.name))

    def execute(self, *command: str) -> bool:
        """As `kubectl exec` would: in the container's namespaces and cgroup."""
        cgroup = Path(f"/proc/{self.pid}/cgroup").read_text().strip().removeprefix("0::")
        script = f'echo $$ >/sys/fs/cgroup{cgroup}/cgroup.procs && exec nsenter -t {self.pid} -m -n -i -u "$@"'
        return subprocess.run(["sh", "-c", script, "sh", *command], capture_output=True).returncode == 0


def coredns(name: str, corefile: str, **container: object) -> Pod:
    file = name.split("/")[1]
    write(STATE / f"kube/{file}", corefile)
    return Pod(name, {"command": ["/programs/coredns", "-conf", f"/kube/{file}"], **container}, {"dnsPolicy": "Default"})


def cluster_dns() -> Pod:
    return coredns("kube-system/coredns-1", f""".:53 {{
        health
        ready
        kubernetes {DOMAIN} {{
            kubeconfig /kube/config lab
        }}
        forward . /etc/resolv.conf
    }}""", readinessProbe={"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 3, "timeoutSeconds": 5})


def dns_through_service() -> Pod:
    """It reaches the API server as an installed CoreDNS does, through that Service's address."""
    write(STATE / "kube/by-service", KUBECONFIG.read_text().replace(f"{api.NODE_ADDRESS}:{api.PORT}", "10.96.0.1:443"))
    return coredns("kube-system/coredns-2", f".:53 {{\nready\nkubernetes {DOMAIN} {{\nkubeconfig /kube/by-service lab\n}}\n}}",
                   readinessProbe={"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 2, "timeoutSeconds": 5})


def looping_dns() -> Pod:
    """With the resolv.conf that a kubelet hands on from a node that runs systemd-resolved."""
    pod = coredns("kube-system/coredns-loop", ".:53 {\nforward . /etc/resolv.conf {\nmax_concurrent 4\n}\n}")
    pod.spec = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.53"]}}
    return pod


def set_endpoints(addresses: list[str]) -> None:
    """Does the EndpointSlice controller's work, which would take a controller manager."""
    api.call("PATCH", f"{SLICES}/kube-dns", {"endpoints": [
        {"addresses": [address], "conditions": {"ready": True}, "nodeName": NODE_NAME} for address in addresses]})


@dataclass
class Workloads:
    dns: Pod
    looping_dns: Pod
    client: Pod
    agent: Pod  # on the host's network
    web: Pod

    @staticmethod
    def deploy() -> "Workloads":
        probe = {"httpGet": {"path": "/hostname", "port": WEB_PORT}, "periodSeconds": 3, "timeoutSeconds": 3}
        serve = f"while true; do httpd -f -p {WEB_PORT} -h /etc; while [ -e /stop ]; do sleep 1; done; done"
        pods = Workloads(cluster_dns(), looping_dns(), Pod("shop/cart"),
                         Pod("kube-system/agent", spec={"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}),
                         Pod("default/web", {"command": ["sh", "-c", serve], "readinessProbe": probe}))
        api.call("POST", "/api/v1/namespaces", {"metadata": {"name": "shop"}})
        api.create("services", DNS_SERVICE, {"clusterIP": DNS_ADDRESS, "ports": DNS_PORTS})
        api.call("POST", SLICES, {"metadata": {"name": "kube-dns", "labels": {"kubernetes.io/service-name": "kube-dns"}},
                                  "addressType": "IPv4", "ports": DNS_PORTS, "endpoints": []})
        for pod in vars(pods).values():
            pod.create()
        for pod in vars(pods).values():
            pod.wait_until_ready()
        set_endpoints([pods.dns.address])
        return pods
