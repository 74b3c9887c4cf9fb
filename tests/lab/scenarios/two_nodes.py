"""Two tracers, each of which sees one node, and their recordings joined."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from ..cluster import CLIENT, DNS2, SERVICE6, Layout
from ..expect import Expectation, answered, check, failed, has
from ..faults import NOTHING, Fault, dnsmasq_dead, dnsmasq_frozen, ip, iptables, nft
from ..runtimes import Sandbox
from ..scenario import Lab, Setup, scripted
from ..servers import NAME
from ..system import STATE, netns_path, wait_for
from ..tracer import Record, Tracer
from ..traffic import Traffic, query, tcp_queries
from ..tunnels import IPSEC, WIREGUARD, add_esp_state, esp_state
from .recordings import exchanges_in, report

RECORDINGS = (STATE / "node1.gz", STATE / "node2.gz")
HOSTILE = "<img src=x onerror=alert(1)> '\x1b[2J &amp;"
# Another boot id and a clock that is 7 s ahead, as another machine would have.
ELSEWHERE = ("unshare", "-m", "sh", "-c", f'mount --bind {STATE}/boot /proc/sys/kernel/random/boot_id && exec "$@"', "sh",
             "env", "DONT_FAKE_MONOTONIC=1", "FAKETIME=+7s", "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1")


def switch_drops(sender: str) -> Fault:
    return nft("router", "bridge lab", f'chain cut {{ type filter hook forward priority 0; iifname "{sender}" '
                                       "meta l4proto { tcp, udp, esp } drop; }")


@dataclass
class Case:
    fault: Fault
    traffic: Traffic
    expected: Expectation


def cases_for(layout: Layout) -> list[Case]:
    lost = partial(failed, "left-node", "lost-between-nodes", confidence="inferred", node="node1")
    never_came = lost(explanation=has("left node1 on eth0"), evidence__to="node2", where__leg="request",
                      fix=has("routes" if layout.overlay == "none" else layout.overlay))
    never_returned = lost(explanation=has("node2 answered"), evidence__to="node1", where__leg="reply", where__node="node2")
    brief = query(patience=0.3)
    return [
        Case(NOTHING, query(), answered(joined__node="node2", client__pod="shop/cart", backend__pod="kube-system/coredns")),
        Case(NOTHING, query(server=SERVICE6), answered(joined__node="node2")),
        Case(NOTHING, tcp_queries([NAME]), answered(joined__node="node2")),
        Case(iptables("node2", f'-A FORWARD -m comment --comment "{HOSTILE}" -j DROP'),
             query(name=f'"{HOSTILE}.test', patience=0.3),
             failed("dropped", "firewall-rule", confidence="observed", where__node="node2", confirm=has("# on node2"),
                    evidence__comment=HOSTILE, client__pod="shop/cart")),
        Case(dnsmasq_dead(DNS2.name), brief, failed("dropped", "no-listener", where__node="node2")),
        Case(switch_drops("node1"), brief, never_came),
        Case(switch_drops("node2"), brief, never_returned),
        Case(switch_drops("node1"), tcp_queries([NAME], patience=2.3), never_came),
        Case(switch_drops("node2"), tcp_queries([NAME], patience=2.3), never_returned),
        Case(dnsmasq_frozen(DNS2.name), query(patience=2.5), failed("unanswered", "server-silent", where__node="node2"))]


def start(lab: Lab, node: str, *options: str, prefix: tuple[str, ...] = ()) -> Tracer:
    tracer = Tracer([*prefix, *lab.command("--node-netns", netns_path(node), "--node-name", node, "-w", f"{STATE}/{node}.gz",
                                           *options)], node)
    # A report allows two clocks 0.2 s of doubt, and judges a loss only if the far recording began that long before it.
    time.sleep(0.5)
    return tracer


def joined_report(lab: Lab, cases: list[Case]) -> tuple[list[Record], str]:
    records, log = report(lab, *RECORDINGS, "--all", "--hops")
    check(sorted(exchanges_in(records), key=lambda each: str(each["time"])), [each.expected for each in cases])
    return records, log


def two_nodes(layout: Layout, far_options: tuple[str, ...], lab: Lab) -> None:
    cases = cases_for(layout)
    (STATE / "boot").write_text("elsewhere\n")
    with (Sandbox("shop/cart", CLIENT.name).crio()(), Sandbox("kube-system/coredns", DNS2.name).crio()(),
          start(lab, "node1", "--stack"), start(lab, "node2", "--stack", *far_options, prefix=ELSEWHERE) as far):
        for case in cases:
            with case.fault():
                assert case.traffic() == (case.fault is NOTHING)
                if case.expected.get("outcome") == "dropped":
                    # The tracer reads the rule after the drop, so the fault stays until it has.
                    wait_for(lambda: str(case.expected["cause"]) in far.results.read_text(), "node2's verdict")
    records, log = joined_report(lab, cases)
    assert not log and any("7.0 s ahead" in each for each in records[-1]["advice"]), (log, records[-1])
    assert report(lab, RECORDINGS[0])[0][-1]["causes"] == {"lost-outside": 6, "rejected-outside": 1}
    lab.causes.add("lost-between-nodes")


for name, layout, options in (("two-nodes", Layout(), ()), ("two-nodes-vxlan", Layout("copying", "vxlan"), ("--failures-only",))):
    scripted("recordings whose clocks differ are joined" + ", the far one failures-only" * bool(options), Setup(layout, None),
             name=name, verdicts=not options, stress=bool(options))(partial(two_nodes, layout, options))


def encrypted_cases(tunnel: str, port: str, lost_on_the_wire: Expectation) -> list[Case]:
    brief = query(patience=0.3)
    joined = partial(answered, joined__node="node2", hops__node="node2", hops__step="receive", hops__tunnel=tunnel)
    return [Case(NOTHING, query(), joined()),
            Case(NOTHING, tcp_queries([NAME]), joined()),
            Case(iptables("node2", f'-A INPUT {port} -m comment --comment "no {tunnel}" -j DROP'), brief,
                 failed("dropped", "firewall-rule", symptom="lost-outside", where__node="node2",
                        evidence__comment=f"no {tunnel}", explanation=has("arrived still encrypted"))),
            Case(switch_drops("node1"), brief, lost_on_the_wire)]


@scripted("the recordings show where an encrypted packet arrived, and which rule or state refused it",
          Setup(Layout("copying"), None), verdicts=True)
def two_nodes_encrypted(lab: Lab) -> None:
    over_wireguard = encrypted_cases("wireguard", "-p udp --dport 51820",
                                     failed("left-node", "lost-outside", explanation=has("what WireGuard discards")))
    over_ipsec = [*encrypted_cases("ipsec", "-p esp", failed("left-node", "lost-between-nodes", fix=has("let ipsec through"))),
                  Case(ip("node2", f"xfrm state delete {esp_state(1)}", add_esp_state(1)), query(patience=0.3),
                       failed("dropped", "ipsec-drop", where__node="node2", explanation=has("no state for its SPI")))]

    def run(cases: list[Case]) -> None:
        for case in cases:
            with case.fault():
                since = len(near.results.read_text())
                assert case.traffic() == (case.fault is NOTHING)
                # The tunnel is read when the query times out.
                wait_for(lambda: case.fault is NOTHING or "lost-outside" in near.results.read_text()[since:], "node1's verdict")

    with ExitStack() as wireguard:
        wireguard.enter_context(WIREGUARD())
        with start(lab, "node1", "-o", "json") as near, start(lab, "node2"):
            run(over_wireguard)
            wireguard.close()
            with IPSEC():
                run(over_ipsec)
    joined_report(lab, over_wireguard + over_ipsec)
