"""The tc hooks give evidence, and leave the node as they found it."""

import signal
import time
from contextlib import ExitStack

from ..cluster import CLIENT, LOCAL_SERVICE, WEB, Pod, add_pod
from ..expect import answered, check_record, failed, has
from ..faults import commands
from ..libbpf import third_party
from ..node_state import Snapshot, filters
from ..scenario import Lab, scripted
from ..servers import NAME
from ..system import Skip, ip, kernel_has_tcx, run, wait_for
from ..tracer import Tracer
from ..traffic import query, tcp_queries

CROSSED_TC = answered(hops__step="tc-ingress")


@scripted("tc reads TCP payloads, on a pod that starts during the trace too, and nothing is left behind", core=True,
          stress=True)
def tc_new_device(lab: Lab) -> None:
    pod = Pod("late", 1, 20)
    before = Snapshot()
    with lab.trace("--without", "page-reading", "--tc", "auto" if kernel_has_tcx() else "clsact") as tracer:
        lab.observe(tcp_queries([NAME], LOCAL_SERVICE), [answered(dns__name=NAME, hops__step="tc-egress")], True, tracer)
        add_pod(pod)
        try:
            def crosses_tc() -> bool:
                record, = lab.observe(query(pod.name), [answered()], True, tracer)
                return any(hop["step"] == "tc-ingress" and hop["device"] == pod.veth for hop in record["hops"])
            wait_for(crosses_tc, "a tc hook on the new device", 10)
        finally:
            ip("node1", f"link delete {pod.veth}\nnetns delete {pod.name}")
    before.assert_restored()


@scripted("with clsact, other programs' filters and qdiscs are spared and still decide")
def tc_shares_clsact(lab: Lab) -> None:
    with ExitStack() as stack:
        for device, kind in ((CLIENT.veth, "clsact"), (WEB.veth, "ingress")):
            stack.enter_context(commands("node1", f"tc qdisc add dev {device} {kind}", f"tc qdisc del dev {device} {kind}")())
        run("node1", f"tc filter add dev {CLIENT.veth} ingress prio 5 protocol ip u32 match ip dst {LOCAL_SERVICE} action drop")
        before = Snapshot()
        with lab.trace("--tc", "clsact") as tracer:
            lab.observe(query(), [CROSSED_TC], True, tracer)
            lab.observe(query(server=LOCAL_SERVICE), [{"outcome": "dropped", "where__device": CLIENT.veth}], False, tracer)
            check_record(tracer.summary(), {"blind_spots": has(f"{WEB.veth} (an ingress qdisc")})
        before.assert_restored()
        assert query()() and not query(server=LOCAL_SERVICE, patience=0.3)()


@scripted("a plugin can add any filter at priority 1; dnstrace's go before a BPF program, and report one of another kind",
          core=True)
def tc_leaves_usual_priorities(lab: Lab) -> None:
    pinned = third_party().pinned("tc_drop_query")
    with commands("node1", f"tc qdisc add dev {CLIENT.veth} clsact", f"tc qdisc del dev {CLIENT.veth} clsact")():
        with lab.trace("--tc", "clsact" if kernel_has_tcx() else "auto") as tracer:
            wait_for(lambda: filters(CLIENT.veth).count("dnstrace-") == 2, "the filters")
            run("node1", f"tc filter add dev {CLIENT.veth} egress prio 1 protocol ip u32 match ip sport 7 0xffff action drop")
            run("node1", f"tc filter add dev {CLIENT.veth} ingress prio 1 bpf da pinned {pinned}")
            wait_for(lambda: "dnstrace-" in run("node1", f"tc filter show dev {CLIENT.veth} ingress prio 1"), "them to move")
            lab.observe(query(), [failed("dropped", "tc-drop", hops__step="tc-ingress")], False, tracer)
            check_record(tracer.summary(), {"blind_spots": has(f"{CLIENT.veth} (for packets that an earlier filter")})
        Tracer.wait_for_all()
        assert "dnstrace-" not in filters(CLIENT.veth) and "u32" in filters(CLIENT.veth) and not query(patience=0.3)()


@scripted("a killed tracer's filters are harmless, and the next one clears them while it spares a live one's",
          stress=True)
def tc_after_sigkill(lab: Lab) -> None:
    before = Snapshot()
    with lab.trace("--tc", "clsact") as survivor:
        own = filters(CLIENT.veth).count("dnstrace-")
        with lab.trace("--tc", "clsact") as victim:
            victim.stop(signal.SIGKILL)
        assert filters(CLIENT.veth).count("dnstrace-") == 2 * own > 0
        lab.observe(query(), [CROSSED_TC], True, survivor)
        run("node1", f"{lab.binary} doctor --attach {lab.attach} --tc off")
        assert filters(CLIENT.veth).count("dnstrace-") == own
        lab.observe(query(), [CROSSED_TC], True, survivor)
    before.assert_restored()


@scripted("when a plugin replaces a qdisc, the filters go on the new one; when it removes it, none is added again", core=True)
def tc_qdisc_replaced(lab: Lab) -> None:
    add, remove = (f"qdisc {verb} dev {CLIENT.veth} clsact\n" for verb in ("add", "del"))
    before = Snapshot()
    with lab.trace("--tc", "clsact") as tracer:
        run("node1", "tc -batch -", remove + add)
        try:
            wait_for(lambda: filters(CLIENT.veth).count("dnstrace-") == 2, "the filters")
            lab.observe(query(), [CROSSED_TC], True, tracer)
        finally:
            run("node1", "tc -batch -", remove)
        time.sleep(2.5)
        assert "clsact" not in run("node1", f"tc qdisc show dev {CLIENT.veth}")
        check_record(tracer.summary(), {"blind_spots": has(f"{CLIENT.veth} (another program removed the qdisc)")})
    before.assert_restored()


@scripted("without tcx, no qdisc is added, and one that a plugin adds later is used", core=True)
def tc_is_careful_by_default(lab: Lab) -> None:
    if kernel_has_tcx():
        raise Skip("this kernel has tcx, which needs no qdisc")
    plugin = commands("node1", f"tc qdisc add dev {CLIENT.veth} clsact", f"tc qdisc del dev {CLIENT.veth} clsact")
    with lab.trace() as tracer, lab.trace("--without", "page-reading") as blind:
        assert "clsact" not in run("node1", "tc qdisc show")
        with plugin():
            wait_for(lambda: filters(CLIENT.veth).count("dnstrace-") == 4, "both tracers' filters")
            lab.observe(query(), [CROSSED_TC], True, tracer)
            assert not any("qdisc" in each for each in tracer.summary()["blind_spots"])
            check_record(blind.summary(), {"blind_spots": has("(adding a qdisc drops packets for a moment; --tc clsact allows")})
    with lab.standby("--without", "page-reading") as asleep:
        check_record(asleep.summary(), {"blind_spots": has("on devices without a qdisc (--tc clsact")})
