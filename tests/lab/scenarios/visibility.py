"""What dnstrace cannot see makes a verdict weaker, never wrong; and it says so."""

import signal
import socket
import time

from .. import messages
from ..cluster import LOCAL_SERVICE, SERVICE
from ..expect import answered, check_record, failed, has, without_verdict
from ..faults import dnsmasq_frozen, iptables, nft
from ..scenario import Lab, scripted
from ..servers import NAME
from ..system import require_own_kernel, run, wait_for
from ..tracer import Tracer
from ..traffic import open_socket, query, tcp_queries

DROP_QUERIES = iptables("node1", "-A FORWARD -p udp --dport 53 -j DROP")


@scripted("events overflow the ring: verdicts become unknown, and no drop is made up")
def lost_events(lab: Lab) -> None:
    with lab.trace("--ring-size", "64", "--fail") as tracer:
        lab.observe(query(), [answered()], True, tracer)
        tracer.process.send_signal(signal.SIGSTOP)
        # Ring space runs out in the middle of a query whose answer is held back.
        with open_socket("client", SERVICE, socket.SOCK_DGRAM, 5) as client:
            for ident in range(100):
                client.sendto(messages.question(NAME, ident), (SERVICE, 53))
            for _ in range(100):
                client.recv(4096)
        tracer.process.send_signal(signal.SIGCONT)
        time.sleep(2.5)
        lab.observe(query(), [answered()], True, tracer)
        assert tracer.stop() == 4, "lost events make --fail inconclusive"
        tracer.read()
    summary = tracer.unclaimed[-1]
    assert summary["lost_events"] > 0 and summary["failed"] == 0 and summary["outcomes"]["unknown"] > 0, summary


@scripted("without the hook for drops it carries on, and does not guess")
def missing_hook(lab: Lab) -> None:
    with lab.trace("--without", "kfree_skb", "--fail") as tracer:
        lab.observe(query(), [answered()], True, tracer)
        with DROP_QUERIES():
            lab.observe(query(), [without_verdict("unknown", unknown_because="hook-missing")], False, tracer)
        check_record(tracer.summary(), {"blind_spots": has("kfree_skb")})
        assert tracer.process.wait(60) == 4
        assert "cannot see drops" in tracer.log.read_text()


@scripted("without the hook for rules, a rule's drop is not blamed on the chain's policy")
def missing_rule_hook(lab: Lab) -> None:
    with lab.trace("--without", "nft_immediate_eval", "--without", "page-reading", "--tc", "off") as tracer:
        with iptables("node1", ":FORWARD DROP", "-A FORWARD -p udp -j DROP")():
            lab.observe(query(), [failed("dropped", "firewall-rule", confidence="inferred", evidence__verdict="drop")], False,
                        tracer)
        # Nothing can read a TCP payload now, and that must not pass for a failure.
        lab.observe(tcp_queries([NAME], LOCAL_SERVICE), [without_verdict("unknown")], True, tracer)
        check_record(tracer.summary(), {"blind_spots": has("TCP payloads")})


@scripted("a query that is still open when the trace ends is unknown")
def trace_ends_first(lab: Lab) -> None:
    with lab.trace("--timeout", "60s") as tracer, dnsmasq_frozen("dns2")():
        assert not query(patience=0.3)()
        check_record(tracer.summary(), {"outcomes": {"unknown": 1}, "failed": 0})


@scripted("a netfilter module that loads after the tracer is hooked too", core=True)
def late_module(lab: Lab) -> None:
    def hooked() -> int:
        return run(None, "cat /sys/kernel/tracing/enabled_functions").count("nft_reject_inet_eval")
    require_own_kernel("unload a module")
    Tracer.wait_for_all()
    run(None, "modprobe -r nft_reject_inet")
    with lab.trace() as tracer:
        assert not hooked()
        lab.observe(query(), [answered()], True, tracer)
        with nft("node1", "inet late", 'chain gate { type filter hook forward priority 0; reject comment "late"\n}')():
            wait_for(hooked, "the new module's hook")
            lab.observe(query(), [failed("dropped", "firewall-rule", confidence="observed", evidence__comment="late")],
                        False, tracer)
