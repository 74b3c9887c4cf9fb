"""--standby wakes and sleeps without harm, and without a false finding."""

import signal

import time

from ..cards import interrupts_held
from ..cluster import DNS1, DNS2, LOCAL_SERVICE, Layout, Pod
from ..expect import check, check_record, failed
from ..faults import dnsmasq_frozen, new_pod, sysctl

from ..node_state import Snapshot
from ..sandboxes import gvisor, virtual_machine
from ..scenario import TIMEOUT_SECONDS, Lab, Setup, expect_calm, scripted
from ..servers import NAME
from ..system import STATE, Skip, kernel_version, run, wait_for
from ..tracer import Tracer
from ..traffic import in_turn,  probe, query, tcp_queries
from ..waking import RESTLESS, asking, attached_links, await_state, expect_only_wakings, of_type, wake, wake_and_sleep
from .client_habits import DELAYED
from .links import via
from .real_cards import NO_ROOM, VMXNET3
from .standby import CUT, DROP, NODE1, NODE2

SEVERAL_LINKS = 5


def cycles(name: str, wire: str, core: bool = False) -> None:
    @scripted(f"waking and sleeping under load lose no query and raise no false finding, at either node ({wire} wire)",
              Setup(Layout(wire), None), core, name)
    def run_it(lab: Lab) -> None:
        across = query(patience=20), tcp_queries([NAME], patience=20), query(DNS2.name, DNS1.address, patience=20)
        with lab.standby(*NODE1, *RESTLESS) as near, lab.standby(*NODE2, *RESTLESS) as far:
            with asking(*across, query(server=LOCAL_SERVICE, patience=20), probe(patience=20)) as rounds:
                for _ in range(2):
                    wake_and_sleep({"node1": near, "node2": far})
            time.sleep(0.5)
            expect_only_wakings(near, rounds.total(), 2)
            expect_only_wakings(far, sum(rounds[each] for each in across), 2)


cycles("standby-cycles", "veth", core=True)
cycles("standby-cycles-copying", "copying")


@scripted("a VM's queries, which are under way as the hooks go, get no finding and do not wake it again")
def standby_cycles_in_transit(lab: Lab) -> None:
    clients = [each for _ in range(4) for each in (query("vm", patience=20), tcp_queries([NAME], patience=20, netns="vm"))]
    with virtual_machine("vm", "10.244.1.40"), DELAYED(), lab.standby(*NODE1, "--awake-for", "1s") as tracer:
        with asking(*clients):
            wake_and_sleep({"node1": tracer})
        time.sleep(TIMEOUT_SECONDS + 1)
        check_record(tracer.summary(), {"causes": {"no-listener": 1}, "backends__address": DNS2.address})
    assert [each["state"] for each in of_type(tracer, "standby")] == ["awake", "standing-by"]


@scripted("on standby, another node's queries to a server in a gVisor pod get no finding")
def standby_gvisor_server(lab: Lab) -> None:
    pod = Pod("gvisor", 1, 35)
    with new_pod(pod)(), gvisor(pod, "python3", "-B", "-m", "tests.lab.sandboxed", LOCAL_SERVICE, NAME) as sandbox:
        assert sandbox.stdout and sandbox.stdout.readline() == "listening\n"
        clients = query(DNS2.name, pod.address, patience=20), tcp_queries([NAME], pod.address, patience=20, netns=DNS2.name)
        assert in_turn(*clients)()
        with lab.standby(*NODE1) as tracer:
            assert in_turn(*clients, query(server=pod.address))()
            expect_calm(tracer, 1)


@scripted("a query that waits for ARP wakes it, and the drop that follows is still seen to be that query's", core=True)
def standby_dropped_after_waking(lab: Lab) -> None:
    patient = sysctl("node1", "net/ipv4/neigh/eth0/mcast_solicit", "8")
    with lab.standby(*NODE1, "--timeout", "10s") as tracer, patient(), via(DNS2.address, "192.0.2.99")():
        since = time.time()
        assert not query(patience=9)()
        tracer.record(since, type="standby", state="awake")
        check_record(tracer.summary(), {"outcomes": {"dropped": 1}, "causes": {"kernel-drop": 1}})


@scripted("a stalled card frees a sent query only after the waking, which is no drop", Setup(VMXNET3, None))
def standby_card_stalls(lab: Lab) -> None:
    if lab.wire != VMXNET3.wire:
        raise Skip("only vmxnet3 frees a sent packet as if it dropped it")
    with lab.standby(*NODE1, "--timeout", "8s") as tracer:
        assert query()()
        since = time.time()
        with CUT(), interrupts_held("node1", "eth0"):
            assert not query(patience=0.1)()
            await_state(tracer, "awake", since)
        check(tracer.exchanges(1, since, 30), [failed("lost", "no-answer")])
        with NO_ROOM():
            lab.observe(query(), [failed("dropped", "queue-drop")], False, tracer)


def catch_dozing(tracer: Tracer, at_rest: int, since: float) -> None:
    """Leaves it stopped, with some of the path's hooks still attached."""
    await_state(tracer, "standing-by", since)
    tracer.process.send_signal(signal.SIGSTOP)
    if attached_links(tracer) <= at_rest + SEVERAL_LINKS:
        raise Skip("its hooks went at once, or are no BPF links on this kernel")


@scripted("a pod that comes, asks and goes unnoticed while the hooks are being detached gets no finding")
def standby_fleeting_pod(lab: Lab) -> None:
    pod = Pod("fleeting", 1, 100)
    with lab.standby(*NODE1, "--awake-for", "50ms") as tracer:
        at_rest, since, pods = attached_links(tracer), time.time(), 0
        wake("node1")
        catch_dozing(tracer, at_rest, since)
        while (links := attached_links(tracer)) > at_rest:
            tracer.process.send_signal(signal.SIGSTOP)
            with new_pod(pod)():
                assert query(pod.name, LOCAL_SERVICE, patience=20)()
            pods += 1
            tracer.process.send_signal(signal.SIGCONT)
            wait_for(lambda: attached_links(tracer) <= max(links - SEVERAL_LINKS, at_rest), "more hooks to go", 60)
        time.sleep(TIMEOUT_SECONDS + 0.5)
        expect_only_wakings(tracer, pods, 1)


@scripted("a failure that comes while the hooks are being detached wakes it again, however short its stay")
def standby_woken_dozing(lab: Lab) -> None:
    with lab.standby(*NODE1, "--awake-for", "50ms") as tracer:
        at_rest, since = attached_links(tracer), time.time()
        wake("node1")
        catch_dozing(tracer, at_rest, since)
        since = time.time()
        wake("node1")
        tracer.process.send_signal(signal.SIGCONT)
        await_state(tracer, "awake", since)
        check_record(tracer.summary(), {"exchanges": 2, "causes": {"no-listener": 2}})


@scripted("a second waking sees the path as the first did, and from Linux 5.13 on with the same programs", core=True)
def standby_second_waking(lab: Lab) -> None:
    def programs_once_awake() -> set[str]:
        since = time.time()
        with DROP():
            # On an old kernel it may still be loading them again.
            tracer.record(since, type="change", object="ruleset")
            assert not query(patience=0.1)()
            tracer.record(since, type="standby", state="awake")
            assert not query(patience=0.1)()
            lab.expect(since, [failed("dropped", "firewall-rule", confidence=each) for each in ("inferred", "observed")], tracer)
        return set(run(None, f"grep -rhs ^prog_id /proc/{tracer.process.pid}/fdinfo", check=False).splitlines())
    with lab.standby(*NODE1, "--awake-for", "3s") as tracer:
        at_rest = attached_links(tracer)
        first = programs_once_awake()
        wait_for(lambda: attached_links(tracer) == at_rest, "sleep", 90, 0.3)
        second = programs_once_awake()
        check_record(tracer.summary(), {"exchanges": 4, "failed": 4})
    assert first and len(first) == len(second) and (first == second or kernel_version() < (5, 13)), (first, second)


@scripted("a tracer that is killed as it wakes leaves nothing behind")
def standby_killed(lab: Lab) -> None:
    before = Snapshot()
    with lab.standby(*NODE1) as tracer:
        at_rest = attached_links(tracer)
        with DROP():
            assert not query(patience=0.1)()
        wait_for(lambda: attached_links(tracer) > at_rest, "the waking")
        tracer.stop(signal.SIGKILL)
    assert query()()
    before.assert_restored()


@scripted("a failure that waits for a retry is in the history of a tracer that is killed meanwhile")
def standby_killed_holding(lab: Lab) -> None:
    folder = STATE / f"holding-{lab.attach}"
    with lab.standby(*NODE1, "--history", str(folder)) as tracer:
        assert query()()
        with DROP():
            assert not query(patience=0.1)()
        wait_for(lambda: lab.report(folder)[-1]["failed"], "the failure in the history", pause=0.5)
        tracer.stop(signal.SIGKILL)
    assert not of_type(tracer, "exchange"), "it was no longer held"
    check_record(lab.report(folder)[-1], {"exchanges": 2, "causes": {"kernel-drop": 1}})


@scripted("a query that woke a tracer is in its history, as unknown, if the tracer is killed before the timeout")
def standby_killed_waiting(lab: Lab) -> None:
    folder = STATE / f"waiting-{lab.attach}"
    with lab.standby(*NODE1, "--history", str(folder), "--timeout", "60s") as tracer, dnsmasq_frozen(DNS2.name)():
        # Some are in the kernel's table alone as the recording is flushed.
        for _ in range(15):
            assert not query(patience=0.15)()
        await_state(tracer, "awake", 0)
        time.sleep(3)
        tracer.stop(signal.SIGKILL)
    check_record(lab.report(folder)[-1], {"outcomes": {"unknown": 15}})


@scripted("an incident ends with answers that come after the tracer has gone back to standby")
def standby_incident_ends(lab: Lab) -> None:
    direct = query(server=DNS2.address, patience=20)
    with lab.standby(*NODE1, "--awake-for", "1s") as tracer:
        assert direct() and direct()
        since = time.time()
        with DROP():
            assert not query(server=DNS2.address, patience=0.1)()
        wait_for(lambda: of_type(tracer, "incident"), "the incident", 60)
        wait_for(lambda: direct() and of_type(tracer, "incident")[-1]["state"] == "resolved", "its end", 60, 0.5)
        check_record(tracer.record(since, type="standby", state="standing-by"), {"after": "1.0 s without a failure"})
        assert [each["state"] for each in of_type(tracer, "standby")] == ["awake", "standing-by"]
