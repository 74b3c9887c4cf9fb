"""Where a workload's instructions go while dnstrace runs."""

import re
import shlex
import subprocess
from collections import Counter

from ..lab.system import STATE, inside
from .tracers import Tool, running
from .workloads import COUNT, cost_of_run, prepared

PERIOD, LISTED = 30_011, 60


def count_of(workload: str) -> int:
    return COUNT if workload == "failing" else COUNT * 4


def perf(*words: str) -> str:
    # With no time limit, since the clock leaps while the guest waits for the host's files.
    return subprocess.run(["perf", *words], capture_output=True, text=True, check=True).stdout


def samples_of(command: str) -> Counter[tuple[str, str]]:
    """By where they were taken and by function."""
    data = f"{STATE}/perf.data"
    perf("record", "-q", "-a", "-e", "cpu-clock:I", "-c", str(PERIOD), "-o", data, "sh", "-c", command)
    lines = perf("report", "-q", "-n", "-i", data, "--comms", "round_trips,dnstrace", "-t", "|", "--sort", "comm,sym",
                 "--fields", "sample,comm,sym").splitlines()
    counts: Counter[tuple[str, str]] = Counter()
    for samples, process, function in (map(str.strip, line.split("|", 2)) for line in lines if "|" in line):
        place = "dnstrace's process" if process == "dnstrace" else "the packet path"
        counts[place, re.sub(r"^\[.\] (bpf_prog_[0-9a-f]+_)?", "", function)] += int(samples)
    return counts


def sample(workload: str) -> Counter[tuple[str, str]]:
    with prepared(workload, count_of(workload)) as command:
        return samples_of(f"{command}; sleep {2 if workload == 'failing' else 0.3}")


def print_samples(counts: Counter[tuple[str, str]], turns: int) -> None:
    for place in sorted({place for place, _ in counts}):
        own = Counter({function: samples for (where, function), samples in counts.items() if where == place})
        print(f"\n{own.total() * PERIOD / turns:13,.0f}  in {place}")
        for function, samples in own.most_common(LISTED):
            print(f"{samples * PERIOD / turns:13,.0f}  {function[:100]}")


def print_profile(workload: str, tool: Tool) -> None:
    if workload == "start":
        with inside("node1"):
            print_samples(samples_of(f"{shlex.join(tool.command)} --duration 1ms >/dev/null 2>&1"), 1)
        return
    before = sample(workload)
    with running(tool) as (pid, _):
        cost_of_run(workload, pid, COUNT)
        added = sample(workload)
    added.subtract(before)
    print_samples(added, count_of(workload))
