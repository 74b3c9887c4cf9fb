"""The guest's side of tools/bench."""

import argparse
import os
import shutil
import sys
from contextlib import ExitStack

from ..lab import cluster
from ..lab.cluster import CLIENT, DNS2
from ..lab.system import STATE, require_lab
from .profile import print_profile
from .scale import measure_scale
from .tracers import Figures, Tool, dnstrace, measure, pwru, tcpdump
from .workloads import WORKLOADS, cost

MOST_RATIOS = {"dnstrace": {"dns": 1.5, "other": 1.12}, "with kprobes": {"dns": 2.0, "other": 1.35}}
MOST_MIB = 48
MOST_SHARE_OF_PWRU_START = 0.25


def print_table(untraced: dict[str, float], results: dict[str, Figures]) -> None:
    rows = [[f"Linux {os.uname().release}", "No tracer", *results], ["---"] * (len(results) + 2)]
    rows += [[WORKLOADS[workload], f"{base:,.0f}", *(f"{each.costs[workload] / base:.3f}x" for each in results.values())]
             for workload, base in untraced.items()]
    rows += [["Start to ready", "", *(f"{each.start_seconds:.2f} s" for each in results.values())],
             ["Peak resident + maps", "", *(f"{each.resident_mib:.1f} + {each.maps_mib:.1f} MiB" for each in results.values())]]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


def missed_targets(untraced: dict[str, float], results: dict[str, Figures]) -> list[str]:
    missed = [f"{name}, {workload}: {most}x" for name in MOST_RATIOS if name in results
              for workload, most in MOST_RATIOS[name].items() if results[name].costs[workload] > untraced[workload] * most]
    own = results["dnstrace"]
    if own.resident_mib + own.maps_mib > MOST_MIB:
        missed.append(f"memory: {MOST_MIB} MiB")
    if "pwru" in results and own.start_seconds > results["pwru"].start_seconds * MOST_SHARE_OF_PWRU_START:
        missed.append(f"start: {MOST_SHARE_OF_PWRU_START} of pwru's")
    return missed


def compare(tools: list[Tool], workloads: list[str]) -> list[str]:
    untraced = {workload: cost(workload, None) for workload in workloads}
    results = {tool.name: measure(tool, workloads) for tool in tools}
    print_table(untraced, results)
    return missed_targets(untraced, results)


def main() -> int:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("--check", "--quick", "--scale"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--profile", choices=WORKLOADS)
    parser.add_argument("--pwru")
    wanted, options = parser.parse_known_args()
    require_lab()
    # The static binary has no symbols to profile by.
    shutil.copy("build/dnstrace" if wanted.profile else "build/dnstrace-static", STATE / "dnstrace")
    for program in filter(None, ("build/tests/round_trips", wanted.pwru)):
        shutil.copy(program, STATE)
    missed = []
    with ExitStack() as cleanup:
        cluster.build_network(cluster.Layout(), cleanup, (CLIENT, DNS2))
        if wanted.scale:
            measure_scale(options, cleanup)
        elif wanted.profile:
            print_profile(wanted.profile, dnstrace(*options))
        elif wanted.quick:
            missed = compare([dnstrace(*options)], ["dns", "other"])
        else:
            missed = compare([dnstrace(*options), dnstrace(*options, "--attach", "kprobe", name="with kprobes"), tcpdump(),
                              pwru()], list(WORKLOADS))
    for target in missed:
        print(f"missed the target for {target}")
    return int(wanted.check and bool(missed))


sys.exit(main())
