"""However a trace ends, and whatever else runs, the node works as it did."""

import os
import signal
import time
from pathlib import Path

from ..cluster import CLIENT, LOCAL_SERVICE, Pod, add_pod
from ..expect import answered, check_record, failed
from ..faults import iptables
from ..libbpf import third_party
from ..node_state import Snapshot
from ..scenario import Lab, scripted
from ..system import Skip, ip, kernel_has_tcx, resident_mib, run, wait_for
from ..tracer import Tracer
from ..traffic import in_turn, probe, query
from ..waking import asking

DROP = iptables("node1", "-A FORWARD -p udp --dport 53 -j DROP")
TRAFFIC = in_turn(query(), probe())


@scripted("after SIGTERM or a closed pipe, links, qdiscs, filters, rules and BPF objects are as before")
def harmless_endings(lab: Lab) -> None:
    before = Snapshot()
    with Tracer(lab.command("--tc", "clsact"), "node1") as tracer:
        assert TRAFFIC() and tracer.stop(signal.SIGTERM) == 0
    before.assert_restored()

    reader, writer = os.pipe()
    with Tracer(lab.command("--tc", "clsact"), "node1", writer) as tracer:
        os.close(writer)
        assert TRAFFIC()
        os.close(reader)
        assert tracer.process.wait(60) == 0
    before.assert_restored()


@scripted("no packet of a steady stream is lost while a trace starts and ends", core=True)
def harmless_to_stream(lab: Lab) -> None:
    with asking(*(query(client, LOCAL_SERVICE, patience=20) for client in ("client", "client", "web"))):
        for _ in range(2):
            with lab.trace() as tracer:
                assert tracer.stop() == 0


@scripted("two tracers agree, one goes on when the other is killed, and traffic flows when both are")
def harmless_two_tracers(lab: Lab) -> None:
    before = Snapshot()
    with lab.trace() as first, lab.trace() as second:
        since = time.time()
        with DROP():
            lab.observe(query(), [failed("dropped", "firewall-rule")], False, first)
            lab.expect(since, [failed("dropped", "firewall-rule")], second)
        first.stop(signal.SIGKILL)
        lab.observe(query(), [answered(hops__step="tc-ingress" if kernel_has_tcx() else "forward")], True, second)
        second.stop(signal.SIGKILL)
    assert TRAFFIC()
    before.assert_restored()


@scripted("another program's tcx link decides before, during and after a trace")
def harmless_to_tcx(lab: Lab) -> None:
    if not kernel_has_tcx():
        raise Skip("this kernel has no tcx")
    link = third_party().attach_tcx("node1", CLIENT.veth, "tc_drop_query")
    try:
        before = Snapshot()
        with lab.trace() as tracer:
            lab.observe(query(), [failed("dropped", "tc-drop", hops__step="tc-ingress")], False, tracer)
        before.assert_restored()
        assert not query(patience=0.3)() and query("web")()
    finally:
        os.close(link)


@scripted("a classic filter that is added to the tracer's own qdisc outlives the trace")
def harmless_to_later_filter(lab: Lab) -> None:
    try:
        with lab.trace("--tc", "clsact"):
            run("node1", f"tc filter add dev {CLIENT.veth} ingress prio 5 protocol ip u32 match ip dst {LOCAL_SERVICE} "
                         "action drop")
        Tracer.wait_for_all()
        assert query()() and not query(server=LOCAL_SERVICE, patience=0.3)()
    finally:
        run("node1", f"tc qdisc del dev {CLIENT.veth} clsact", check=False)


def pass_through(lab: Lab, tracer: Tracer, count: int) -> None:
    """That many pods come, one of them fails a query so that all is read about it, and they go."""
    asking = Pod("churn", 1, 40)
    names = [f"churn{number}" for number in range(count - 1)]
    ip(None, "\n".join(f"netns add {name}" for name in names))
    ip("node1", "\n".join(f"link add cali-{name} up type veth peer name eth0 netns {name}" for name in names))
    add_pod(asking)
    try:
        lab.observe(query(asking.name, patience=10), [answered()], True, tracer)
        with DROP():
            lab.observe(query(asking.name), [failed("dropped", "firewall-rule")], False, tracer)
    finally:
        ip(None, "\n".join(f"netns delete {name}" for name in [asking.name, *names]))
    # A veth goes only when the namespace at its other end has really died.
    wait_for(lambda: "cali-churn" not in run("node1", "ip -br link"), "the namespaces to die", 120, pause=0.5)


@scripted("pods come and go by the hundred: no dead namespace is kept alive, and no handle or memory either", stress=True)
def harmless_churn(lab: Lab) -> None:
    with lab.trace("--slow", "10s", "--timeout", "10s") as tracer:
        def handles() -> int:
            return len(list(Path(f"/proc/{tracer.process.pid}/fd").iterdir()))
        lab.observe(query(), [answered()], True, tracer)
        at_start, sizes = handles(), []
        for _ in range(3):
            pass_through(lab, tracer, 100)
            wait_for(lambda: handles() <= at_start, "the dead pods' handles to be closed")
            sizes.append(resident_mib(tracer.process.pid))
        assert sizes[-1] - sizes[0] < 3, sizes
        check_record(tracer.summary(), {"failed": 3, "lost_events": 0})
