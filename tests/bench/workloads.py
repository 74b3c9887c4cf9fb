"""Runs a workload, and counts its instructions and its tracer's."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..lab.cluster import CLIENT, DNS2, SERVICE
from ..lab.faults import NOTHING, iptables
from ..lab.system import STATE, inside, netns_path, run

Meter = Callable[[int | None], int]  # waits for a tracer to finish its work, and gives its CPU time

WORKLOADS = {"dns": "DNS round trip", "other": "Other round trip", "busy": "Other, with 20 queries in flight",
             "failing": "Query that a rule drops", "bulk": "64 KiB of TCP"}
COUNT, RUNS, HELD_QUERIES = 2000, 4, 20
# A tracer's idle work after a run counts too. Over 2,000 turns it would be a fiftieth of what standby adds to these.
MORE_TURNS = {"other": 5, "busy": 5}
DROP = iptables("node1", "-A FORWARD -p udp --dport 53 -j DROP")


def keep_neighbours_fresh() -> None:
    """While an entry is being confirmed, each packet to it costs some 90 more instructions, with or without a tracer."""
    for netns in run(None, "ls /run/netns").split():
        with inside(netns):
            for setting in Path("/proc/sys/net/ipv4/neigh").glob("*/base_reachable_time_ms"):
                setting.write_text("86400000")
        run(netns, "ip neighbour flush all")
    # An entry that was learned from another host's request is confirmed five seconds after its first use.
    cost_of_run("other", None, 1)
    time.sleep(6)


def exchanges_of(workload: str, count: int) -> dict[str, int]:
    """What dnstrace must report of one run, which begins with one turn that is not timed."""
    return {"dns": {"answered": count + 1}, "failing": {"dropped": count + 1},
            "busy": {"answered": HELD_QUERIES}}.get(workload, {})


def cpu_time(pid: int | None) -> int:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def used_until_idle(pid: int | None) -> int:
    """Its CPU time, once it takes less than a fiftieth of the CPU."""
    for _ in range(200):
        used = cpu_time(pid)
        time.sleep(0.3)
        if cpu_time(pid) - used < 6e6:
            return cpu_time(pid)
    raise RuntimeError("the tracer is still busy a minute after the workload")


@contextmanager
def prepared(workload: str, count: int) -> Iterator[str]:
    """Gives the command that runs it."""
    # A client's port comes round again, and would find the entry of an earlier run.
    for node in ("node1", "node2"):
        run(node, "conntrack -F")
    address = SERVICE if workload in ("dns", "failing") else DNS2.address
    with DROP() if workload == "failing" else NOTHING():
        yield f"{STATE}/round_trips {workload} {count} {netns_path(CLIENT.name)} {netns_path(DNS2.name)} {address}"


def cost_of_run(workload: str, tracer: int | None, count: int, meter: Meter = used_until_idle) -> float:
    with prepared(workload, count) as command:
        # What a tracer makes of the preparations is no part of the cost.
        time.sleep(1.1)
        used = cpu_time(tracer)
        output = run(None, command)
        return (int(output) + meter(tracer) - used) / count


def cost(workload: str, tracer: int | None, count: int = COUNT, meter: Meter = used_until_idle) -> float:
    """Instructions for each turn: the workload's own, and the tracer's until it has dealt with the last one."""
    turns = count * MORE_TURNS.get(workload, 1)
    costs = [cost_of_run(workload, tracer, turns, meter) for _ in range(RUNS)]
    print(f"{workload}:", *(f"{each:,.0f}" for each in costs), file=sys.stderr, flush=True)
    # In the first a tracer's memory grows, once and for all. With it, the median would be the worse of the other two.
    return statistics.median(costs[1:])
