"""Two tracers, each of which sees one node, and their recordings joined."""

from dataclasses import dataclass
from functools import partial

from ..cluster import CLIENT, DNS2, SERVICE6, Layout
from ..expect import Expectation, answered, check, failed, has
from ..faults import NOTHING, Fault, dnsmasq_dead, dnsmasq_frozen, iptables, nft
from ..runtimes import Sandbox
from ..scenario import Lab, Setup, scripted
from ..servers import NAME
from ..system import STATE, netns_path, wait_for
from ..tracer import Tracer
from ..traffic import Traffic, query, tcp_queries
from .recordings import exchanges_in, report

HOSTILE = "<img src=x onerror=alert(1)> '\x1b[2J &amp;"
# Another boot id and a clock that is 7 s ahead, as another machine would have.
ELSEWHERE = ("unshare", "-m", "sh", "-c", f'mount --bind {STATE}/boot /proc/sys/kernel/random/boot_id && exec "$@"', "sh",
             "env", "DONT_FAKE_MONOTONIC=1", "FAKETIME=+7s", "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1")


def switch_drops(sender: str) -> Fault:
    return nft("router", "bridge lab", f'chain cut {{ type filter hook forward priority 0; iifname "{sender}" '
                                       "meta l4proto { tcp, udp } drop; }")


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


def two_nodes(layout: Layout, far_options: tuple[str, ...], lab: Lab) -> None:
    def start(node: str, *options: str, prefix: tuple[str, ...] = ()) -> Tracer:
        return Tracer([*prefix, *lab.command("--node-netns", netns_path(node), "--node-name", node, "-w", f"{STATE}/{node}.gz",
                                             *options)], node)
    cases = cases_for(layout)
    (STATE / "boot").write_text("elsewhere\n")
    with (Sandbox("shop/cart", CLIENT.name).crio()(), Sandbox("kube-system/coredns", DNS2.name).crio()(),
          start("node1", "--stack"), start("node2", "--stack", *far_options, prefix=ELSEWHERE) as far):
        for case in cases:
            with case.fault():
                assert case.traffic() == (case.fault is NOTHING)
                if case.expected.get("outcome") == "dropped":
                    # The tracer reads the rule after the drop, so the fault stays until it has.
                    wait_for(lambda: str(case.expected["cause"]) in far.results.read_text(), "node2's verdict")
    paths = (STATE / "node1.gz", STATE / "node2.gz")
    records, log = report(lab, *paths, "--all")
    check(sorted(exchanges_in(records), key=lambda each: str(each["time"])), [each.expected for each in cases])
    assert not log and any("7.0 s ahead" in each for each in records[-1]["advice"]), (log, records[-1])
    assert report(lab, paths[0])[0][-1]["causes"] == {"lost-outside": 6, "rejected-outside": 1}
    lab.causes.add("lost-between-nodes")


for name, layout, options in (("two-nodes", Layout(), ()), ("two-nodes-vxlan", Layout("copying", "vxlan"), ("--failures-only",))):
    scripted("recordings whose clocks differ are joined" + ", the far one failures-only" * bool(options), Setup(layout, None),
             name=name, verdicts=not options)(partial(two_nodes, layout, options))
