"""The guest's side of tools/bench."""

import argparse
import os
import shutil
import sys
from contextlib import ExitStack

from ..lab import cluster
from ..lab.cluster import CLIENT, DNS2
from ..lab.system import STATE, kernel_version, require_lab
from .profile import print_profile
from .scale import MANY_PODS, measure_scale, start_with_pods
from .tracers import Figures, Tool, dnstrace, measure, pwru, tcpdump
from .workloads import WORKLOADS, cost, keep_neighbours_fresh

TARGETS_KERNEL = (6, 12)
MOST_RATIOS = {"on standby": {"dns": 1.10, "other": 1.03, "bulk": 1.03}, "dnstrace": {"dns": 1.5, "other": 1.15},
               "folding": {"failing": 5.0}, "with kprobes": {"dns": 2.0, "other": 1.35}}
MOST_STANDBY_MIB = 32
MOST_START_SECONDS = 1.7
MOST_START_SECONDS_WITH_PODS = 4
# A drop wakes it.
STANDBY_WORKLOADS = ["dns", "other", "busy", "bulk"]


def print_table(untraced: dict[str, float], results: dict[str, Figures]) -> None:
    rows = [[f"Linux {os.uname().release}", "No tracer", *results], ["---"] * (len(results) + 2)]
    rows += [[WORKLOADS[workload], f"{base:,.0f}",
              *(f"{each.costs[workload] / base:.3f}x" if workload in each.costs else "" for each in results.values())]
             for workload, base in untraced.items()]
    rows += [["Start to ready", "", *(f"{each.start_seconds:.2f} s" for each in results.values())],
             ["Resident once started + maps", "",
              *(f"{each.started_mib:.1f} + {each.maps_mib:.1f} MiB" for each in results.values())],
             ["Peak resident", "", *(f"{each.resident_mib:.1f} MiB" for each in results.values())]]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows), flush=True)


def missed_targets(untraced: dict[str, float], results: dict[str, Figures]) -> list[str]:
    missed = [f"{name}, {workload}: {most}x" for name in MOST_RATIOS if name in results
              for workload, most in MOST_RATIOS[name].items()
              if workload in untraced and results[name].costs[workload] > untraced[workload] * most]
    if (standby := results["on standby"]).started_mib + standby.maps_mib > MOST_STANDBY_MIB:
        missed.append(f"memory on standby: {MOST_STANDBY_MIB} MiB")
    if results["dnstrace"].start_seconds > MOST_START_SECONDS:
        missed.append(f"start: {MOST_START_SECONDS} s")
    return missed


def compare(tools: list[tuple[Tool, list[str]]]) -> list[str]:
    """Each tool comes with its workloads."""
    untraced = {workload: cost(workload, None) for workload in WORKLOADS if any(workload in own for _, own in tools)}
    results = {tool.name: measure(tool, workloads) for tool, workloads in tools}
    print_table(untraced, results)
    return missed_targets(untraced, results)


def own_tools(options: list[str], quick: bool) -> list[tuple[Tool, list[str]]]:
    few, kprobes = ["dns", "other"], [*options, "--attach", "kprobe"]
    tools = [(dnstrace(*options, "--standby", name="on standby"), few if quick else STANDBY_WORKLOADS),
             (dnstrace(*options), few if quick else list(WORKLOADS)), (dnstrace(*options, "--fold", name="folding"), ["failing"])]
    return tools if quick else [*tools, (dnstrace(*kprobes, "--standby", name="standby, kprobes"), STANDBY_WORKLOADS),
                                (dnstrace(*kprobes, name="with kprobes"), list(WORKLOADS))]


def main() -> int:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("--check", "--quick", "--scale", "--vxlan"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--profile", choices=[*WORKLOADS, "start"])
    parser.add_argument("--pwru")
    wanted, options = parser.parse_known_args()
    require_lab()
    # The static binary has no symbols to profile by.
    shutil.copy("build/dnstrace" if wanted.profile else "build/dnstrace-static", STATE / "dnstrace")
    for program in filter(None, ("build/tests/round_trips", wanted.pwru)):
        shutil.copy(program, STATE)
    missed = []
    with ExitStack() as cleanup:
        cluster.build_network(cluster.Layout(overlay="vxlan" if wanted.vxlan else "none"), cleanup, (CLIENT, DNS2))
        keep_neighbours_fresh()
        if wanted.scale:
            measure_scale(options, cleanup)
        elif wanted.profile:
            print_profile(wanted.profile, dnstrace(*options))
        elif wanted.quick:
            missed = compare(own_tools(options, True))
        else:
            missed = compare([*own_tools(options, False), (tcpdump(), list(WORKLOADS)), (pwru(), list(WORKLOADS))])
            if (seconds := start_with_pods(options, cleanup)) > MOST_START_SECONDS_WITH_PODS:
                missed.append(f"start with {MANY_PODS} pods: {MOST_START_SECONDS_WITH_PODS} s")
            print(f"Start to ready with {MANY_PODS} pods: {seconds:.2f} s")
    has_targets = wanted.check or (kernel_version() == TARGETS_KERNEL and not wanted.vxlan)
    for target in missed if has_targets else []:
        print(f"missed the target for {target}")
    return int(wanted.check and bool(missed))


sys.exit(main())
