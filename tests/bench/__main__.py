"""Usage: python3 -m tests.bench [--check] [DNSTRACE_OPTION...]"""

import os
import shutil
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from ..lab import cluster
from ..lab.cluster import CLIENT, DNS2, SERVICE
from ..lab.system import STATE, netns_path, require_lab_vm, run
from ..lab.tracer import Tracer

ROUND_TRIPS = 2000
RUNS = 3
TARGETS = {"dns": 2.0, "other": 1.25}


def cpu_time(pid: int) -> int:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def cost(kind: str, tracer: Tracer | None) -> float:
    """Instructions for each round trip: the workload's own, and the tracer's until it has settled the last one."""
    run("node1", "conntrack -F")
    address = SERVICE if kind == "dns" else DNS2.address
    used = cpu_time(tracer.process.pid) if tracer else 0
    output = run(None, f"{STATE}/round_trips {kind} {ROUND_TRIPS} {netns_path(CLIENT.name)} {netns_path(DNS2.name)} {address}")
    if tracer:
        time.sleep(0.3)
        used = cpu_time(tracer.process.pid) - used
    return (int(output) + used) / ROUND_TRIPS


def costs(tracer: Tracer | None) -> dict[str, float]:
    return {kind: statistics.median(cost(kind, tracer) for _ in range(RUNS)) for kind in TARGETS}


def main() -> int:
    require_lab_vm()
    options = [each for each in sys.argv[1:] if each != "--check"]
    for program in ("build/dnstrace", "build/tests/round_trips"):
        shutil.copy(program, STATE)
    with ExitStack() as cleanup:
        cluster.build_network(cluster.Layout(), cleanup, (CLIENT, DNS2))
        untraced = costs(None)
        with Tracer([f"{STATE}/dnstrace", "-o", "json", *options], "node1") as tracer:
            traced = costs(tracer)
            status = Path(f"/proc/{tracer.process.pid}/status").read_text()
            summary = tracer.summary()
    # A tracer that skipped work would look cheap.
    assert summary["outcomes"] == {"answered": RUNS * (ROUND_TRIPS + 1)} and summary["lost_events"] == 0, summary

    print(f"Instructions for each round trip on Linux {os.uname().release}, median of {RUNS} runs of {ROUND_TRIPS}")
    print(f"{'':6}{'untraced':>10}{'traced':>10}{'ratio':>8}{'target':>8}")
    for kind, target in TARGETS.items():
        print(f"{kind:6}{untraced[kind]:10,.0f}{traced[kind]:10,.0f}{traced[kind] / untraced[kind]:7.2f}x{target:7.2f}x")
    print(f"peak resident memory: {int(status.split('VmHWM:')[1].split()[0]) / 1024:.0f} MiB")
    return int("--check" in sys.argv and any(traced[kind] > untraced[kind] * TARGETS[kind] for kind in TARGETS))


sys.exit(main())
