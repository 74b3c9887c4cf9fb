"""The image, the DaemonSet and the kubectl plugin."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from ..lab.expect import PRESENT, check_record, failed
from ..lab.faults import nft
from ..lab.report import Report
from ..lab.system import STATE, run, wait_for
from . import api, second_node
from . import cluster as machine
from .api import NODE_NAME, Object
from .cluster import KUBECONFIG, PATIENCE, PROGRAMS
from .scenario import LENIENT, Cluster, scenario
from .workloads import API_NAME, Pod

ENVIRONMENT = {"PATH": f"{Path('deploy').resolve()}:{PROGRAMS}:/usr/bin:/bin", "KUBECONFIG": str(KUBECONFIG), "HOME": str(STATE)}
DAEMON_SETS = "/apis/apps/v1/namespaces/kube-system/daemonsets"
FAR = "10.244.7.7"
IN_CART = "chain out { type filter hook output priority 0; th dport 53 reject; }"


def start_kubectl(*arguments: str) -> subprocess.Popen[str]:
    """In a process group of its own, as a shell would."""
    return subprocess.Popen([PROGRAMS / "kubectl", *arguments], env=ENVIRONMENT, text=True, stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)


def finish(process: subprocess.Popen[str], status: int, patience: int = PATIENCE) -> tuple[str, str]:
    output, log = process.communicate(timeout=patience)
    assert process.returncode == status, (process.returncode, output, log)
    return output, log


def own_pods() -> list[Object]:
    return list(api.call("GET", "/api/v1/pods?labelSelector=app.kubernetes.io/name=dnstrace")["items"])


def privileges_of(pod: Object) -> Object:
    spec = pod["spec"]
    [container] = spec["containers"]
    fields = ("hostPID", "hostNetwork", "hostIPC", "automountServiceAccountToken")
    assert not any("hostPath" in each for each in spec.get("volumes", [])), spec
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


def daemon_log(pod: Object, query: str = "") -> str:
    return api.request("GET", api.path_of("pods", f"kube-system/{pod['metadata']['name']}") + "/log" + query)[1]


def ready_daemons(count: int, restarts: int = 0) -> list[Object]:
    def ready() -> list[Object]:
        statuses = [(pod, each) for pod in own_pods() for each in pod["status"].get("containerStatuses", [])]
        for pod, each in statuses:
            assert each["restartCount"] <= restarts, (each["lastState"], daemon_log(pod, "?previous=true"))
        return [pod for pod, each in statuses if each["ready"] and each["restartCount"] == restarts]
    wait_for(lambda: machine.assert_daemons_run() and len(ready()) == count, "the DaemonSet's pods", PATIENCE, 1)
    return ready()


@contextmanager
def daemons_running(count: int, *options: str) -> Iterator[list[Object]]:
    manifest = json.loads(finish(start_kubectl("create", "--dry-run=client", "--validate=false", "-o", "json",
                                               "-f", "deploy/daemonset.yaml"), 0)[0])
    manifest["spec"]["template"]["spec"]["containers"][0]["args"] += options
    api.call("POST", DAEMON_SETS, manifest)
    try:
        with machine.scheduling():
            wait_for(lambda: machine.assert_daemons_run() and sum("nodeName" in each["spec"] for each in own_pods()) == count,
                     "the DaemonSet's pods to be placed", PATIENCE, 1)
        yield ready_daemons(count)
    finally:
        api.call("DELETE", f"{DAEMON_SETS}/dnstrace")
        for pod in own_pods():
            api.request("DELETE", api.path_of("pods", f"kube-system/{pod['metadata']['name']}") + "?gracePeriodSeconds=1")
        # The next one needs its port.
        wait_for(lambda: not own_pods(), "the DaemonSet's pods to end", PATIENCE, 1)


def incidents() -> list[Object]:
    """As the plugin gives them, but for the probes that a busy emulator makes late."""
    # It runs kubectl a dozen times, and each start takes many seconds beside two emulated nodes.
    output, log = finish(start_kubectl("dnstrace", "incidents", "-o", "json", "--kind", "dns"), 0, 3 * PATIENCE)
    assert not log, log
    return list(json.loads(output.splitlines()[-1])["incidents"])


def make_incident(cluster: Cluster, daemon: Object) -> None:
    client = cluster.pods.client

    def named_rule() -> list[Object]:
        assert not client.execute("glibc-lookup", API_NAME + ".")
        records = [json.loads(line) for line in daemon_log(daemon).splitlines() if line.startswith("{")]
        return [each for each in records if each["type"] == "exchange" and each["cause"] == "firewall-rule"]
    with nft(netns_of(client), "ip mesh", IN_CART)():
        wait_for(named_rule, "a verdict", PATIENCE, 2)
        cluster.expect(named_rule(), failed("dropped", "firewall-rule", client__pod=client.name, evidence__table="mesh",
                                            client__process="glibc-lookup", where__function=PRESENT))


@scenario("the DaemonSet's pod gets ready on standby, wakes, and names pods and rules in its log and its metrics")
def daemon_set(cluster: Cluster) -> None:
    with daemons_running(1, *LENIENT) as [pod]:
        make_incident(cluster, pod)
        assert "on standby" in daemon_log(pod) and "cannot see" not in daemon_log(pod), daemon_log(pod)
        assert 'dnstrace_incidents_total{cause="firewall-rule"} 1' in run(None, "busybox wget -qO- 127.0.0.1:9753/metrics")


@scenario("the plugin finds an incident that the DaemonSet recorded before its container was killed", stress=True)
def daemon_set_restarted(cluster: Cluster) -> None:
    with daemons_running(1, *LENIENT) as [pod]:
        make_incident(cluster, pod)
        time.sleep(3)
        os.kill(Pod("", status=pod["status"]).pid, signal.SIGKILL)
        ready_daemons(1, restarts=1)
        found = incidents()
    assert [each["cause"] for each in found] == ["firewall-rule"], found


@scenario("the path between two real nodes is cut for ten seconds, and the plugin then finds one incident there", stress=True)
def two_nodes(cluster: Cluster) -> None:
    client = Pod("shop/visitor", spec={"nodeName": second_node.NAME})
    # The two nodes share a kernel, and one emulated CPU. Going back to standby there outlasts the readiness check's patience.
    options = ("--node-netns=/proc/self/ns/net", "--awake-for=10m", *LENIENT)
    with second_node.running() as node, daemons_running(2, *options) as daemons:
        client.create()
        client.wait_until_ready()

        def look_up() -> subprocess.Popen[bytes]:
            return node.start_in(client, "glibc-lookup", API_NAME + ".")
        assert look_up().wait(PATIENCE) == 0
        with nft("router", "ip cut", "chain cut { type filter hook forward priority 0; udp dport 53 counter drop; }")():
            lookups = [look_up()]
            wait_for(lambda: "packets 0 " not in run("router", "nft list table ip cut"), "the first query", PATIENCE)
            for _ in range(5):
                lookups.append(look_up())
                time.sleep(2)
        for lookup in lookups:
            lookup.wait(PATIENCE)
        assert look_up().wait(PATIENCE) == 0
        time.sleep(15)
        found = incidents()
        logs = [line[:400] for each in daemons for line in daemon_log(each).splitlines()]
        client.delete()
    assert [each["cause"] for each in found] == ["lost-between-nodes"], (found, logs)
    check_record(found[0], {"cause": "lost-between-nodes", "state": "resolved", "evidence__from": second_node.NAME,
                            "evidence__to": NODE_NAME, "clients__pod": client.name})
    cluster.lab.causes.add("lost-between-nodes")
