"""A DNS server's own connections."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..cluster import ALT, ALT_SERVICE, DNS1, WEB
from ..expect import answered, check_record, failed, has
from ..faults import Fault, behaves, nft, serving, together
from ..kube_proxy import running
from ..runtimes import Sandbox
from ..scenario import Lab, scripted
from ..servers import serve_streams
from ..system import STATE, fork, inside, join
from ..traffic import attempt, open_socket, probe, query
from .check import PODS, WITHOUT_BPF, check

API_SERVICE, API_PORT = "10.96.0.1", 6443
FLOOD = 8 << 20


def serve_api(ready: Callable[[], None]) -> None:
    listener = socket.create_server(("", API_PORT))
    ready()
    serve_streams(listener, lambda stream: stream.sendall(bytes(FLOOD)))


API = together(serving("kube-apiserver", "node1", serve_api), nft("node1", "ip api", f"""
    chain services {{ type nat hook prerouting priority -110
                      ip daddr {API_SERVICE} tcp dport 443 dnat to 192.0.2.11:{API_PORT}; }}"""))


def shut(verdict: str) -> Fault:
    return nft("node1", "ip host", f"""chain in {{ type filter hook input priority 0
                                                   tcp dport {API_PORT} {verdict} comment "hardening 12"; }}""")


def connect_as(process: str, netns: str) -> None:
    def download() -> None:
        with open_socket(netns, API_SERVICE, socket.SOCK_STREAM, 2.5) as client:
            client.connect((API_SERVICE, 443))
            while client.recv(1 << 20):
                pass
    join(fork(process, None, attempt(download)))


@scripted("a DNS pod that cannot reach the API server stays unready, and the rule is named as the root", core=True, verdicts=True)
def server_cannot_reach_api(lab: Lab) -> None:
    unready = failed("answered", "server-error", explanation=has('("hardening 12")'), evidence__rule__comment="hardening 12")
    with Sandbox("kube-system/coredns", WEB.name).containerd()(), API(), lab.trace("--ring-size", "256") as tracer:
        lab.narrate("Its listing of the cluster is not followed, or the small ring would overflow.")
        connect_as("coredns", WEB.name)
        lab.observe(probe(), [answered()], True, tracer)
        with shut("reject")(), behaves("web", "503")():
            lab.narrate("It is unready before its next try shows why.")
            failures = lab.observe(probe(), [failed("answered", "server-error")], False, tracer)
            connect_as("java", ALT.name)
            since = time.time()
            connect_as("coredns", WEB.name)
            connection = tracer.record(since, type="connection")
            failures += lab.observe(probe(), [{**unready, "caused_by": connection["id"]}], False, tracer)
            lab.narrate("Any other server is known by its answers.")
            lab.observe(query(server=ALT_SERVICE), [answered()], True, tracer)
            connect_as("dnsmasq", ALT.name)
            tracer.record(since, type="connection", client=ALT.address)
        check_record(connection, {"cause": "firewall-rule", "client__pod": "kube-system/coredns", "target__address": API_SERVICE,
                                  "backend__port": API_PORT, "dns": None, "probe": None})
        connect_as("coredns", WEB.name)
        lab.observe(probe(), [answered()], True, tracer)
        with behaves("web", "503")():
            [own] = lab.observe(probe(), [failed("answered", "server-error")], False, tracer)
        summary = tracer.summary()
        assert "hardening" not in own["explanation"] and tracer.incident_of(failures)["cause"] == "firewall-rule", own
    assert len([each for each in tracer.unclaimed if each["type"] == "connection"]) == 2, tracer.unclaimed
    check_record(summary, {"exchanges": 6, "failed": 3, "lost_events": 0})
    assert [(each["cause"], each["exchanges"]) for each in summary["incidents"]] == [("firewall-rule", 2), ("server-error", 1)]


@contextmanager
def idle_coredns() -> Iterator[None]:
    """It makes no try of its own while the check runs."""
    program = shutil.copy(str(shutil.which("sleep")), STATE / "coredns")
    with inside(DNS1.name):
        process = subprocess.Popen([program, "600"],
                                   env={"KUBERNETES_SERVICE_HOST": API_SERVICE, "KUBERNETES_SERVICE_PORT": "443"})
    try:
        yield
    finally:
        process.kill()
        process.wait()
        os.unlink(program)


@scripted("check tries the DNS pod's way to the API server itself, and names the rule behind an empty Service")
def check_api_connection(lab: Lab) -> None:
    with PODS(), API(), idle_coredns(), running("iptables", [])(), shut("drop")():
        reports = [check(lab, "--timeout", "1s", status=1, prefix=prefix) for prefix in ((), WITHOUT_BPF)]
    for report in reports:
        report.assert_verdicts(report.checks(role="server"), {"cause": "no-endpoints", "explanation": has("hardening 12")})
        assert [each["evidence"][0]["comment"] for each in report.summary["incidents"]] == ["hardening 12"], report.text


@scripted("check mentions a DNS pod that cannot reach the API server, while its queries still pass")
def check_api_connection_unnoticed(lab: Lab) -> None:
    with PODS(), API(), idle_coredns(), running("iptables", [DNS1.address])(), shut("reject")():
        report = check(lab, "--timeout", "1s", status=0)
    assert "though no check failed for it (firewall-rule)" in report.text and "hardening 12" in report.text, report.text
