"""The image, the DaemonSet and the kubectl plugin."""

import json
import os
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from ..lab.expect import PRESENT, failed
from ..lab.faults import nft
from ..lab.report import Report
from ..lab.system import STATE, run, wait_for
from . import api
from . import cluster as machine
from .api import NODE_NAME, Object
from .cluster import KUBECONFIG, PATIENCE, PROGRAMS
from .scenario import LENIENT, Cluster, scenario
from .workloads import API_NAME, Pod

ENVIRONMENT = {"PATH": f"{Path('deploy').resolve()}:{PROGRAMS}:/usr/bin:/bin", "KUBECONFIG": str(KUBECONFIG), "HOME": str(STATE)}
FAR = "10.244.7.7"
IN_CART = "chain out { type filter hook output priority 0; th dport 53 reject; }"


def start_kubectl(*arguments: str) -> subprocess.Popen[str]:
    """In a process group of its own, as a shell would."""
    return subprocess.Popen([PROGRAMS / "kubectl", *arguments], env=ENVIRONMENT, text=True, stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)


def finish(process: subprocess.Popen[str], status: int) -> tuple[str, str]:
    output, log = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, (process.returncode, output, log)
    return output, log


def own_pods() -> list[Object]:
    return list(api.call("GET", "/api/v1/pods?labelSelector=app.kubernetes.io/name=dnstrace")["items"])


def privileges_of(pod: Object) -> Object:
    spec = pod["spec"]
    [container] = spec["containers"]
    fields = ("hostPID", "hostNetwork", "hostIPC", "volumes", "automountServiceAccountToken")
    return {**container["securityContext"], **{name: spec.get(name) for name in fields},
            "apparmor": pod["metadata"]["annotations"]["container.apparmor.security.beta.kubernetes.io/dnstrace"]}


def manifest_privileges() -> Object:
    manifest = run(None, f"{PROGRAMS}/kubectl --kubeconfig {KUBECONFIG} create --dry-run=server --validate=false -o json "
                         "-f deploy/daemonset.yaml")
    return privileges_of(json.loads(manifest)["spec"]["template"])


def netns_of(pod: Pod) -> str:
    return run(None, f"ip netns identify {pod.pid}").strip()


@scenario("the plugin checks a pod on its node, names another node's pod, gives the verdict and its status, and removes its pod")
def plugin_check(cluster: Cluster) -> None:
    client = cluster.pods.client
    far = Pod("cache/far", {"env": [{"name": "PASSWORD", "value": "hunter2"}]}, {"nodeName": "elsewhere"})
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": "cache"}})
    far.create()
    api.call("PATCH", api.path_of("pods", far.name) + "/status", {"status": {"podIP": FAR, "podIPs": [{"ip": FAR}]}})
    with nft(netns_of(client), "ip mesh", IN_CART)():
        output, log = finish(start_kubectl("dnstrace", "check", "--pod", "cart", "-n", "shop", "-ojson", "--server", FAR,
                                           *LENIENT), 1)
        report = Report(output)
        verdicts = [each for each in report.of_type("exchange") if each["cause"]]
        cluster.expect(verdicts, failed("dropped", "firewall-rule", confidence="observed", client__pod=client.name,
                                        evidence__table="mesh", node=NODE_NAME, backend__pod=far.name))
    assert report.checks(status="failed") == report.checks(role="server") and len(report.summary["incidents"]) == 1, output
    assert report.summary["traced"] and not report.summary["blind_spots"] and not log, (report.summary, log)
    assert not own_pods()


@scenario("Ctrl-C ends the plugin's trace with its summary, and removes its pod", stress=True)
def plugin_interrupted(cluster: Cluster) -> None:
    plugin = start_kubectl("dnstrace", "trace", "--node", NODE_NAME, "--duration=10m", "--all", "-n", "kube-system",
                           "--kind", "dns")
    assert plugin.stdout and (banner := plugin.stdout.readline()).startswith("Tracing"), (banner, plugin.communicate())
    [pod] = own_pods()
    assert privileges_of(pod) == manifest_privileges()
    assert cluster.pods.agent.execute("musl-lookup", API_NAME + ".")
    os.killpg(plugin.pid, signal.SIGINT)
    output, _ = finish(plugin, 130)
    assert "kube-system/agent (musl-lookup)" in output and "2 queries, 0 probes" in output, output
    assert not own_pods()


@scenario("the plugin records on several nodes, reports the recordings, and says which node gave none", stress=True)
def plugin_many_nodes(cluster: Cluster) -> None:
    api.call("POST", "/api/v1/nodes", {"metadata": {"name": "dead", "labels": {"kubernetes.io/os": "linux"}}})
    try:
        plugin = start_kubectl("dnstrace", "trace", "--all-nodes", "--start-timeout", "40s", "--duration", "8s", "-o", "junit",
                               "--pod", cluster.pods.web.name, "-w", f"{STATE}/recordings", *LENIENT)
        output, log = finish(plugin, 3)
    finally:
        api.call("DELETE", "/api/v1/nodes/dead")
    [suite] = ElementTree.fromstring(output)
    assert suite.get("hostname") == NODE_NAME and f"default/web {cluster.pods.web.address}:8080" in output, output
    assert "dead: the pod did not start" in log and "may be left" not in log and not own_pods(), log
    assert "default/web" in run(None, f"{cluster.lab.binary} report {STATE}/recordings/{NODE_NAME}.dnstrace.gz")


@scenario("the DaemonSet's pod, which mounts nothing, names pods and rules in its log")
def daemon_set(cluster: Cluster) -> None:
    machine.start_scheduling()
    finish(start_kubectl("create", "-f", "deploy/daemonset.yaml", "--validate=false"), 0)
    try:
        wait_for(lambda: machine.assert_daemons_run() and own_pods(), "the DaemonSet's pod", PATIENCE, 1)
        path = api.path_of("pods", f"kube-system/{own_pods()[0]['metadata']['name']}") + "/log"
        wait_for(lambda: "Tracing" in api.request("GET", path)[1], "the trace", PATIENCE, 1)
        client = cluster.pods.client

        def verdicts() -> list[Object]:
            records = [json.loads(line) for line in api.request("GET", path)[1].splitlines() if line.startswith("{")]
            return [each for each in records if each["type"] == "exchange"]
        with nft(netns_of(client), "ip mesh", IN_CART)():
            assert not client.execute("glibc-lookup", API_NAME + ".")
            wait_for(verdicts, "a verdict", 60, 1)
            cluster.expect(verdicts(), failed("dropped", "firewall-rule", client__pod=client.name, client__process="glibc-lookup",
                                              evidence__table="mesh", where__function=PRESENT))
        assert "cannot see" not in api.request("GET", path)[1], api.request("GET", path)[1]
    finally:
        api.call("DELETE", "/apis/apps/v1/namespaces/kube-system/daemonsets/dnstrace")
