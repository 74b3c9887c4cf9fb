"""Usage: python3 -m tests.lab [OPTION...] [NAME...]"""

import argparse
import fnmatch
import importlib
import os
import pkgutil
import shutil
import sys

from . import cards, scenarios
from .runner import Runner
from .scenario import REGISTRY
from .system import STATE, require_lab


def main() -> int:
    parser = argparse.ArgumentParser(prog="lab")
    parser.add_argument("names", nargs="*", help="scenario names or globs")
    parser.add_argument("--list", action="store_true", help="only list them; needs no VM")
    parser.add_argument("--core", action="store_true", help="only the core set")
    parser.add_argument("--verdicts", action="store_true", help="only those that are about verdicts")
    parser.add_argument("--stress", action=argparse.BooleanOptionalAction, help="only the stress tests, or none of them")
    parser.add_argument("--demo", action="store_true", help="show dnstrace's text output")
    parser.add_argument("--attach", action="append", choices=["auto", "fentry", "kprobe"])
    parser.add_argument("--card", choices=cards.DRIVERS, help="node1's uplink, in place of a veth or another card")
    parser.add_argument("--binary", default="build/dnstrace")
    arguments = parser.parse_args()

    for module in pkgutil.iter_modules(scenarios.__path__):
        importlib.import_module(f"{scenarios.__name__}.{module.name}")
    selected = [each for each in REGISTRY.scenarios if each.core or not arguments.core]
    selected = [each for each in selected if each.setup.options is not None or each.verdicts or not arguments.verdicts]
    selected = [each for each in selected if arguments.stress in (None, each.stress)]
    for pattern in arguments.names:
        if not any(fnmatch.fnmatchcase(each.name, pattern) for each in selected):
            parser.exit(2, f"no scenario is named '{pattern}'; tools/demo --list shows them\n")
    selected = [each for each in selected if any(fnmatch.fnmatchcase(each.name, name) for name in arguments.names or "*")]
    if arguments.list:
        print("\n".join(f"{each.name:32}{each.about}" for each in selected))
        return 0

    require_lab()
    # A copy, which any user may run and a rebuild on the host cannot disturb.
    runner = Runner(shutil.copy(arguments.binary, f"{STATE}/dnstrace"), arguments.attach or ["auto"], arguments.demo)
    runner.run([each.over(arguments.card) if arguments.card else each for each in selected])
    if not arguments.demo:
        print(f"lab: Linux {os.uname().release}:",
              ", ".join(f"{runner.totals[each]} {each}" for each in ("ok", "FAILED", "skipped")))
    return 1 if runner.totals["FAILED"] else 0


sys.exit(main())
