"""Starts dnstrace and its peers, and measures each."""

import json
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..lab.system import STATE, inside, resident_mib, run, wait_for
from .workloads import COUNT, RUNS, Meter, cost, cpu_time, exchanges_of, used_until_idle

OUTPUT, LOG = STATE / "bench.out", STATE / "bench.log"


@dataclass
class Tool:
    name: str
    command: list[str]
    ready: str  # what it logs once it traces
    count: int = COUNT
    meter: Meter = used_until_idle


@dataclass
class Figures:
    costs: dict[str, float]
    start_seconds: float = 0
    resident_mib: float = 0
    maps_mib: float = 0
    started_mib: float = 0  # resident, once it is ready


def dnstrace(*options: str, name: str = "dnstrace", count: int = COUNT) -> Tool:
    return Tool(name, [f"{STATE}/dnstrace", "-o", "json", *options], "Tracing DNS", count)


def tcpdump() -> Tool:
    # Names and local times would have it wait for files on the host.
    return Tool("tcpdump", ["tcpdump", "-ntt", "-i", "any", "port", "53"], "listening on")


def used_until_silent(pid: int | None) -> int:
    """Its CPU time when it last printed. pwru polls without a pause, so it is never idle."""
    while True:
        used, size = cpu_time(pid), OUTPUT.stat().st_size
        time.sleep(0.01)
        if OUTPUT.stat().st_size == size:
            return used


def pwru() -> Tool:
    run(None, "mount -t debugfs debugfs /sys/kernel/debug")
    return Tool("pwru", [f"{STATE}/pwru", "--output-tuple", "--filter-track-skb", "udp port 53"], "Listening for events", 200,
                used_until_silent)


def maps_mib(pid: int) -> float:
    pattern = re.compile(r"memlock:\s*(\d+)\s+map_id:\s*(\d+)")
    found = (pattern.search(path.read_text()) for path in Path(f"/proc/{pid}/fdinfo").iterdir() if path.exists())
    return sum({each[2]: int(each[1]) for each in found if each}.values()) / 2**20


@contextmanager
def running(tool: Tool) -> Iterator[tuple[int, float]]:
    """Gives its pid, and how long it took to be ready."""
    # Its files are then in memory, and reading them from the host is not timed.
    subprocess.run([tool.command[0], "--version"], capture_output=True)
    with inside("node1"), OUTPUT.open("w") as output, LOG.open("w") as log:
        started = time.monotonic()
        process = subprocess.Popen(tool.command, stdout=output, stderr=log)
    try:
        wait_for(lambda: tool.ready in LOG.read_text() or process.poll() is not None, tool.name, 600)
        assert process.poll() is None, LOG.read_text()
        yield process.pid, time.monotonic() - started
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


def measure(tool: Tool, workloads: Iterable[str]) -> Figures:
    print(f"== {tool.name}", file=sys.stderr, flush=True)
    with running(tool) as (pid, start_seconds):
        started_mib = resident_mib(pid, "VmRSS")
        costs = {workload: cost(workload, pid, tool.count, tool.meter) for workload in workloads}
        figures = Figures(costs, start_seconds, resident_mib(pid, "VmHWM"), maps_mib(pid), started_mib)
    # A tracer that skipped work would look cheap.
    if tool.command[0].endswith("dnstrace"):
        summary = json.loads(OUTPUT.read_text().splitlines()[-1])
        expected = sum((Counter(exchanges_of(each, tool.count)) for each in list(costs) * RUNS), Counter[str]())
        assert summary["outcomes"] == expected and summary["lost_events"] == 0, (summary, expected)
    elif "dns" in costs:
        assert OUTPUT.read_text().count("\n") > tool.count * RUNS, f"{tool.name} printed too little"
    return figures
