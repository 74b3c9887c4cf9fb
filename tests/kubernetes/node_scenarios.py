"""dnstrace on the node, against the real kubelet, kube-proxy and CoreDNS."""

import json
import re
import time
from functools import partial
from pathlib import Path

from ..lab.expect import PRESENT, Expectation, answered, check_record, failed, has, one_of
from ..lab.faults import change, nft
from ..lab.servers import OUTSIDE_NAME
from ..lab.system import run, wait_for
from ..lab.tracer import Record
from . import cluster as machine
from .cluster import DNS_ADDRESS, DOMAIN, PATIENCE
from .scenario import Cluster, scenario
from .workloads import API_NAME, DNS_SERVICE, WEB_PORT, Pod, dns_through_service, set_endpoints

LISTINGS = {"iptables": "iptables-save -t nat", "nftables": "nft list ruleset", "ipvs": "ipvsadm -Ln"}


def route_to(mode: str, backend: Pod, ready: bool) -> None:
    set_endpoints([backend.address] * ready)
    in_rules = re.compile(rf"{re.escape(backend.address)}(:| \. )53\b")
    wait_for(lambda: bool(in_rules.search(run(None, LISTINGS[mode]))) == ready, "kube-proxy", PATIENCE, 1)


def look_up(cluster: Cluster, pod: Pod, program: str, works: bool, name: str = API_NAME) -> list[Record]:
    """Each C library asks for A and AAAA."""
    since = time.time()
    assert pod.execute(program, f"{name}.") == works
    return cluster.exchanges(since, lambda each: each["client"]["process"] == program, 2)


@scenario("the banner names the network plugin and the Service proxy")
def banner(cluster: Cluster) -> None:
    output = run(None, f"{cluster.lab.binary} --duration 100ms --kind dns")
    assert "ptp" in output and "kube-proxy iptables" in output, output


def healthy_lookups(mode: str, cluster: Cluster) -> None:
    pods = cluster.pods
    machine.use_proxy_mode(mode)
    route_to(mode, pods.dns, True)
    # IPVS records no names, though the tracer may know this one from an earlier mode.
    service = one_of(None, DNS_SERVICE) if mode == "ipvs" else DNS_SERVICE
    for pod, program in ((pods.client, "glibc-lookup"), (pods.client, "musl-lookup"), (pods.agent, "musl-lookup")):
        cluster.expect(look_up(cluster, pod, program, True), answered(
            client__pod=pod.name, dns__name=API_NAME, dns__rcode="NOERROR", target__address=DNS_ADDRESS,
            target__service=service, backend__pod=pods.dns.name, backend__process="coredns",
            hops__pod=pods.dns.name))


def no_endpoints(mode: str, cluster: Cluster) -> None:
    pods = cluster.pods
    machine.use_proxy_mode(mode)
    with change(partial(route_to, mode, pods.dns, False), partial(route_to, mode, pods.dns, True))():
        records = look_up(cluster, pods.client, "glibc-lookup", False)
    cluster.expect(records, failed("dropped", "no-endpoints", client__pod=pods.client.name))
    cluster.expect_incident(records, "no-endpoints")


def unknown_cluster_ip(cluster: Cluster) -> None:
    machine.use_proxy_mode("nftables")
    route_to("nftables", cluster.pods.dns, True)
    # kube-proxy writes this rule only in a full sync, and its first may come before it knows the Services' range.
    # A partial sync that fails is followed by a full one.
    run(None, "nft delete table ip kube-proxy")
    set_endpoints([])
    wait_for(lambda: "unallocated" in run(None, LISTINGS["nftables"]), "kube-proxy", PATIENCE, 1)
    route_to("nftables", cluster.pods.dns, True)
    report = cluster.check("--pod", cluster.pods.client.name, "--server", "10.96.0.77", API_NAME + ".", status=1)
    cluster.expect([each for each in report.of_type("exchange") if each["cause"]],
                   failed("dropped", "no-service-rule", evidence__rule__chain="cluster-ips-check"))


@scenario("pods are listed from containerd's files, the one on the host's network too")
def pods(cluster: Cluster) -> None:
    listed = {each["pod"]: each for each in map(json.loads, run(None, f"{cluster.lab.binary} pods -o json").splitlines())}
    assert set(listed) == {pod.name for pod in vars(cluster.pods).values()}, listed
    client, agent = listed[cluster.pods.client.name], listed[cluster.pods.agent.name]
    assert (client["addresses"], client["nameservers"], client["ndots"]) == ([cluster.pods.client.address], [DNS_ADDRESS], 5)
    assert agent["host_network"] and f"svc.{DOMAIN}" in agent["search"], agent


@scenario("check needs no options on a healthy node")
def check_healthy(cluster: Cluster) -> None:
    healthy_lookups("iptables", cluster)
    report = cluster.check(status=0)
    report.assert_healthy()
    dns, looping = cluster.pods.dns.address, cluster.pods.looping_dns.address
    assert {each["from"] for each in report.checks(role="server")} == {"pod shop/cart", "pod default/web"}, report.text
    assert (report.targets(role="server"), report.targets(role="backend")) == ({f"{DNS_ADDRESS}:53"}, {f"{dns}:53"})
    assert report.targets(role="probe") == {f"{dns}:53", f"{dns}:8080", f"{dns}:8181", f"{looping}:53"}
    for each in report.checks(subject="cluster name"):
        assert (each["dns"]["name"], each["addresses"]) == (API_NAME, ["10.96.0.1"]), each
    assert report.summary["traced"] and not report.summary["notes"], report.summary


def next_probe(cluster: Cluster, expectation: Expectation) -> None:
    web = cluster.pods.web
    first = cluster.exchanges(time.time(), lambda each: each["target"]["address"] == web.address)[0]
    cluster.expect([first], {"kind": "probe", "client__process": "kubelet", "target__pod": web.name, **expectation})
    if first["cause"]:
        cluster.expect_incident([first], first["cause"])


@scenario("the kubelet's probe passes")
def probe_passes(cluster: Cluster) -> None:
    next_probe(cluster, answered(probe__path="/hostname", probe__status=200))


@scenario("the kubelet's probe is refused")
def probe_refused(cluster: Cluster) -> None:
    web = cluster.pods.web
    stop = Path(f"/proc/{web.pid}/root/stop")

    def serve(wanted: bool) -> None:
        if wanted:
            stop.unlink()
        else:
            stop.touch()
            run(None, "pkill -f ^httpd")
        wait_for(lambda: bool(run(None, f"nsenter -t {web.pid} -n ss -Hlt")) == wanted, "httpd")
    with change(partial(serve, False), partial(serve, True))():
        next_probe(cluster, failed("dropped", "no-listener", explanation=has(web.name)))


@scenario("the kubelet's probe is dropped by a rule")
def probe_dropped(cluster: Cluster) -> None:
    rule = f'ip daddr {cluster.pods.web.address} tcp dport {WEB_PORT} drop comment "hardening"'
    with nft(None, "ip host", f"chain out {{ type filter hook output priority 0; {rule}; }}")():
        next_probe(cluster, failed("dropped", "firewall-rule", evidence__comment="hardening", evidence__handle=PRESENT))


@scenario("CoreDNS forwards to 127.0.0.53, which in its pod is itself")
def forwarding_loop(cluster: Cluster) -> None:
    machine.use_proxy_mode("iptables")
    route_to("iptables", cluster.pods.dns, True)
    pods, since = cluster.pods, time.time()
    cluster.expect(look_up(cluster, pods.client, "musl-lookup", False, OUTSIDE_NAME), answered(backend__pod=pods.dns.name))
    report = cluster.check("--pod", pods.client.name, "--server", pods.looping_dns.address, OUTSIDE_NAME + ".", status=1)
    assert not report.checks(role="server", status="passed"), report.text
    loops = [each for each in report.of_type("exchange") if each["cause"] == "forwarding-loop"]
    assert loops, report.text
    loops += cluster.exchanges(since, lambda each: each["cause"] == "forwarding-loop")
    cluster.expect(loops, {"cause": "forwarding-loop", "client__pod": pods.looping_dns.name, "client__process": "coredns",
                           "target__address": "127.0.0.53", "fix": has("resolvConf")})
    assert report.summary["incidents"][0]["cause"] == "forwarding-loop", report.text
    seen = cluster.exchanges(since, lambda each: each["cause"] and pods.looping_dns.name == each["backend"]["pod"])
    cluster.expect_incident(seen, "forwarding-loop")


@scenario("CoreDNS cannot reach the API server, whose port a rule on the node rejects")
def api_server_rejected(cluster: Cluster) -> None:
    machine.use_proxy_mode("iptables")
    wait_for(lambda: "default/kubernetes" in run(None, LISTINGS["iptables"]), "kube-proxy", PATIENCE, 1)
    server, client, since = dns_through_service(), cluster.pods.client, time.time()
    rule = 'INPUT -s 10.244.0.0/16 -p tcp --syn --dport 6443 -m comment --comment "hardening 12" -j REJECT'
    root = {"explanation": has('("hardening 12") of chain INPUT'), "evidence__rule__comment": "hardening 12"}
    with change(server.create, server.delete)():
        with change(lambda: run(None, f"iptables -A {rule}"), lambda: run(None, f"iptables -D {rule}"))():
            probes = cluster.exchanges(since, lambda each: each["backend"]["pod"] == server.name and each["cause"] and
                                       each["probe"] and each["probe"]["status"] == 503 and each["caused_by"], patience=PATIENCE)
            cluster.expect(probes[-1:], {"cause": "server-error", "client__process": "kubelet", **root})
            wait_for(lambda: server.refresh().get("podIP") and run(None, f"nsenter -t {server.pid} -n ss -Hlu"),
                     "its socket", 60, 1)
            report = cluster.check("--pod", client.name, "--server", server.address, API_NAME + ".", status=1)
            report.assert_verdicts(report.checks(status="failed"), {"cause": "server-error", "dns__rcode": "SERVFAIL", **root})
            check_record(report.summary["incidents"][0], {"cause": "firewall-rule", "evidence__comment": "hardening 12"})
            failures = cluster.exchanges(since, lambda each: each["backend"]["pod"] == server.name and each["cause"])
            cluster.expect_incident(failures, "firewall-rule")
        server.wait_until_ready()
        wait_for(lambda: cluster.tracer.incident_of(failures)["state"] == "resolved", "the incident to end", 60, 1)
        route = f"{server.address} dev"
    wait_for(lambda: route not in run(None, "ip route"), "the pod to go, with its failing probes", PATIENCE, 1)


for each in LISTINGS:
    scenario(f"glibc and musl get answers in {each} mode", f"healthy-{each}")(partial(healthy_lookups, each))
    scenario(f"the DNS Service has no endpoints in {each} mode", f"no-endpoints-{each}")(partial(no_endpoints, each))
    if each == "nftables":
        scenario("kube-proxy drops what is sent to a cluster IP that no Service has", "unknown-cluster-ip")(unknown_cluster_ip)
