"""Where a workload's instructions go while dnstrace runs."""

import re
import subprocess
from collections import Counter

from ..lab.system import STATE
from .tracers import Tool, running
from .workloads import COUNT, cost_of_run, prepared

PERIOD = 30_011


def count_of(workload: str) -> int:
    return COUNT // 2 if workload == "failing" else COUNT * 4


def perf(*words: str) -> str:
    # With no time limit, since the clock leaps while the guest waits for the host's files.
    return subprocess.run(["perf", *words], capture_output=True, text=True, check=True).stdout


def sample(workload: str) -> Counter[tuple[str, str]]:
    """Samples, by where they were taken and by function."""
    data = f"{STATE}/perf.data"
    with prepared(workload, count_of(workload)) as command:
        pause = 2 if workload == "failing" else 0.3
        perf("record", "-q", "-a", "-e", "cpu-clock:I", "-c", str(PERIOD), "-o", data, "sh", "-c", f"{command}; sleep {pause}")
    lines = perf("report", "-q", "-n", "-i", data, "--comms", "round_trips,dnstrace", "-t", "|", "--sort", "comm,sym",
                 "--fields", "sample,comm,sym").splitlines()
    counts: Counter[tuple[str, str]] = Counter()
    for samples, process, function in (map(str.strip, line.split("|", 2)) for line in lines if "|" in line):
        place = "user space" if process == "dnstrace" else "packet path"
        counts[place, re.sub(r"^\[.\] (bpf_prog_[0-9a-f]+_)?", "", function)] += int(samples)
    return counts


def print_profile(workload: str, tool: Tool) -> None:
    before = sample(workload)
    with running(tool) as (pid, _):
        cost_of_run(workload, pid, COUNT)
        added = sample(workload)
    added.subtract(before)
    for place in ("packet path", "user space"):
        own = Counter({function: samples for (where, function), samples in added.items() if where == place})
        print(f"\n{own.total() * PERIOD / count_of(workload):7,.0f}  added in {place}")
        for function, samples in own.most_common(45):
            print(f"{samples * PERIOD / count_of(workload):7,.0f}  {function[:100]}")
