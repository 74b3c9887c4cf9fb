"""Usage: python3 -m tests.kubernetes [--list] [--programs FOLDER] [NAME...]"""

import argparse
import fnmatch
import importlib
import shutil
import sys

from ..lab.runner import Runner
from ..lab.scenario import Lab, Scenario
from ..lab.system import STATE, require_lab
from . import cluster
from .scenario import LENIENT, TESTS, Cluster
from .workloads import Workloads


def main() -> int:
    parser = argparse.ArgumentParser(prog="kubernetes")
    parser.add_argument("names", nargs="*", default=["*"], help="scenario names or globs")
    parser.add_argument("--list", action="store_true", help="only list them; needs no VM")
    parser.add_argument("--stress", action=argparse.BooleanOptionalAction, help="only the stress tests, or none of them")
    parser.add_argument("--programs", help="the folder from tools/fetch-kubernetes")
    arguments = parser.parse_args()

    for module in ("node_scenarios", "deploy_scenarios"):
        importlib.import_module(f"{__package__}.{module}")
    selected = {name: (about, test) for name, (about, test, stress) in TESTS.items()
                if arguments.stress in (None, stress) and any(fnmatch.fnmatchcase(name, each) for each in arguments.names)}
    if not selected:
        parser.exit(2, "no scenario has that name; --list shows them\n")
    if arguments.list:
        print("\n".join(f"{name:36}{about}" for name, (about, _) in selected.items()))
        return 0

    require_lab()
    lab = Lab(shutil.copy("build/dnstrace", f"{STATE}/dnstrace"), "auto", node=None)
    runner = Runner(lab.binary, [lab.attach], demo=False)
    cluster.start_control_plane(arguments.programs, ["build/workload-image.tar", "build/dnstrace-image.tar"])
    with lab.trace(*LENIENT) as tracer:
        cluster.start_node()
        running = Cluster(lab, tracer, Workloads.deploy())
        for name, (about, test) in selected.items():
            scenario = Scenario(name, about, lambda _: test(running))
            runner.report(scenario, [lab.attach], *runner.attempt(scenario, lab))
    return 1 if runner.totals["FAILED"] else 0


sys.exit(main())
