"""What is called broken DNS, and loses no packet or goes to the wrong place."""

import gzip
import json

from .. import kube_proxy
from ..cluster import CLIENT, DNS1, DNS2, SERVICE, WEB
from ..expect import answered, check_record, failed, has
from ..faults import behaves, iptables, together
from ..runtimes import RESOLV_CONF, Sandbox, file, node_resolver
from ..scenario import Lab, scripted
from ..servers import NAME, UPSTREAM, WILDCARD
from ..system import STATE
from ..traffic import in_turn, query
from .check import PODS, WITHOUT_BPF, check, run_check
from .routing import NODE1

CLUSTER_FILE = STATE / "cluster.json"
LISTED = file(CLUSTER_FILE, json.dumps({"kind": "List", "items": [
    {"kind": "Pod", "metadata": {"namespace": "kube-system", "name": "coredns-far"}, "status": {"podIP": DNS2.address},
     "spec": {"containers": [{"env": [{"name": "PASSWORD", "value": "hunter2"}]}]}},
    {"kind": "Service", "metadata": {"namespace": "cache", "name": "redis"}, "spec": {"clusterIP": "None"}},
    {"kind": "Node", "metadata": {"name": "node-b"}, "status": {"addresses": [{"address": "192.0.2.12"}]}}]}))


def kubelet(address: str) -> str:
    return f"clusterDomain: cluster.local\nclusterDNS: [{address}]\n"


@scripted("the kubelet's clusterDNS is not the DNS Service's address", verdicts=True)
def wrong_cluster_dns(lab: Lab) -> None:
    wrong = "10.96.0.53"
    given = together(Sandbox("shop/cart", CLIENT.name, RESOLV_CONF.replace(SERVICE, wrong)).containerd(),
                     file("/var/lib/kubelet/config.yaml", kubelet(wrong)), kube_proxy.running("iptables", [DNS2.address]))
    verdict = {"cause": "wrong-nameserver", "symptom": "no-service-rule", "fix": has(f"clusterDNS to {SERVICE}")}
    with given(), lab.trace(*NODE1.options or ()) as tracer:
        lab.observe(query(), [answered()], True, tracer)
        lab.observe(query(server=wrong), [{**verdict, "outcome": "left-node"}], False, tracer)
        report = check(lab, "--timeout", "700ms", status=1, prefix=WITHOUT_BPF)
        report.assert_verdicts(report.checks(role="server"), verdict)
        lab.narrate("With no DNS Service in the rules, it is kube-proxy that has not done its work.")
        with iptables("node1", table="nat")():
            lab.observe(query(server=wrong), [failed("left-node", "no-service-rule")], False, tracer)


@scripted("a pod on the host's network asks the node's resolver for a Service")
def check_host_network_pod(lab: Lab) -> None:
    agent = Sandbox("kube-system/agent", "node1", f"nameserver {UPSTREAM}\n")
    given = together(agent.container(), file("/var/lib/kubelet/config.yaml", kubelet(SERVICE)), node_resolver(UPSTREAM),
                     behaves("upstream", "nxdomain"))
    with given():
        for name in (NAME, "kubernetes.default"):
            report = check(lab, "--pod", agent.pod, name, status=1, prefix=WITHOUT_BPF)
            report.assert_verdicts(report.checks(), {"cause": "wrong-nameserver", "symptom": "name-not-found",
                                                     "fix": has("ClusterFirstWithHostNet")})
        outside = check(lab, "--pod", agent.pod, "www.example.test", status=1, prefix=WITHOUT_BPF)
        outside.assert_verdicts(outside.checks(), {"cause": "name-not-found"})
        check_record(check(lab, "--pod", agent.pod, status=0, prefix=WITHOUT_BPF).summary,
                     {"advice": has("ClusterFirstWithHostNet")})


@scripted("check says which names it tried, and in which namespace the Service is")
def check_other_namespace(lab: Lab) -> None:
    def explanation(*arguments: str) -> str:
        return " ".join(run_check(lab, "--pod", "shop/cart", *arguments, status=1, prefix=WITHOUT_BPF).split())
    with PODS(), LISTED(), kube_proxy.running("iptables", [DNS1.address])():
        unlisted, listed = explanation("redis"), explanation("redis", "--cluster-file", str(CLUSTER_FILE))
        in_rules, wrong_domain = explanation("kube-dns"), explanation("kube-dns.kube-system.svc.example.com.")
    assert "redis.shop.svc.cluster.local, redis.svc.cluster.local, redis.cluster.local, redis" in unlisted, unlisted
    assert "redis.cache" not in unlisted and "redis.cache exists" in listed and "ask for redis.cache" in listed, listed
    assert "kube-dns.kube-system exists" in in_rules and "domain is cluster.local" in wrong_domain, (in_rules, wrong_domain)


@scripted("a trace advises on names that were answered, and names other nodes' pods from the cluster file", verdicts=True)
def advice_on_names(lab: Lab) -> None:
    def search(name: str, *more: str) -> list[str]:
        return [f"{name}.{domain}" for domain in ("shop.svc.cluster.local", "svc.cluster.local", "cluster.local", *more)]

    def ask(names: list[str], netns: str = CLIENT.name, server: str = SERVICE) -> None:
        lab.observe(in_turn(*(query(netns, server, each) for each in names)), [answered()] * len(names), True, tracer)
    recording = STATE / "named.gz"
    stray = Sandbox("default/job", WEB.name, f"nameserver {UPSTREAM}\n")
    given = together(Sandbox("shop/cart", CLIENT.name).containerd(), stray.containerd(), LISTED, node_resolver(UPSTREAM))
    with given(), lab.trace(*NODE1.options or (), "--cluster-file", str(CLUSTER_FILE), "-w", str(recording)) as tracer:
        lab.observe(query(), [answered(backend__pod="kube-system/coredns-far")], True, tracer)
        with behaves("upstream", "wildcard")():
            ask(search("db.prod", "corp.example.test") + search("api.github.com", "lan.example.test"))
        ask(search("redis") + search("nothing") + ["redis.cache.svc.example.com"])
        with behaves("upstream", "nxdomain")():
            ask([NAME], WEB.name, UPSTREAM)
        with iptables("node2", "-A FORWARD -j DROP")():
            lab.observe(query(), [failed("left-node", "lost-outside", explanation=has(
                f"{DNS2.address}:53 (kube-system/coredns-far) via 192.0.2.12 (node node-b)"))], False, tracer)
        summary = tracer.summary()
    assert summary["failed"] == 1 and len(summary["advice"]) == 5, summary
    for words in (f"lan.example.test seems to answer for any name: shop/cart looked up api.github.com, and got {WILDCARD}",
                  "shop/cart asked for redis, and its namespace has no such Service; redis.cache exists",
                  "this cluster's domain is cluster.local", f"default/job asked {UPSTREAM} for {NAME}", "from shop/cart"):
        check_record(summary, {"advice": has(words)})
    assert b"hunter2" not in gzip.decompress(recording.read_bytes())
