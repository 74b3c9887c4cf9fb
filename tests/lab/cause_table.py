"""Prints docs/causes.md, from the catalogue and the logs of `tools/test --all-kernels --verdicts`.

Usage: python3 -m tests.lab.cause_table > docs/causes.md
"""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

KERNELS = ("5.10", "6.1", "6.12", "newest")
INTRODUCTION = """# Causes

A failed exchange gets one cause: the first link of its chain of faults. A query that dies in the pod's ARP queue because
forwarding is off is `forwarding-off`. Where the evidence runs out, the cause is `kernel-drop`, `lost-outside` or
`server-silent`, with what is known. [How verdicts are reached](verdicts.md) has the rules against false alarms.

`dnstrace explain CAUSE` prints the same text. This page is generated; [Adding a cause](extending.md#a-cause) says how.
"""
LEGEND = """Each cell says in which attach modes a scenario of the lab produces the real fault on that kernel and gets this
verdict. A dash means that none does."""
CELLS = {frozenset(): "-", frozenset({"fentry"}): "fentry", frozenset({"kprobe"}): "kprobes"}


def read_results(kernel: str) -> tuple[str, dict[str, set[str]]]:
    """The kernel's release, and for each cause the attach modes in which a scenario passed."""
    log = Path(f"build/test-results/{kernel}.log").read_text()
    passed: dict[str, set[str]] = defaultdict(set)
    for modes, causes in re.findall(r"^ok +\S+ \[(\S+)\] [\d.]+ s (.*)$", log, re.MULTILINE):
        for cause in causes.split():
            passed[cause].update(modes.split("+"))
    return re.findall(r"^lab: Linux ([\d.]+)", log, re.MULTILINE)[0].rstrip("."), passed


def main() -> None:
    explained = subprocess.run(["build/dnstrace", "explain", "-o", "json"], capture_output=True, text=True, check=True)
    catalogue = [json.loads(line) for line in explained.stdout.splitlines()]
    results = [read_results(kernel) for kernel in KERNELS]
    print(INTRODUCTION, "| Cause | When | The verdict names | Usual fix |", "|---|---|---|---|", sep="\n")
    for each in catalogue:
        print(f"| `{each['cause']}` | {each['meaning']} | {each['names']} | {each['fix']} |")
    print(f"\n## Which kernel recognises which\n\n{LEGEND}\n")
    print("| Cause |", " | ".join(release for release, _ in results), "|\n|---|" + "---|" * len(results))
    for each in catalogue:
        cells = (CELLS.get(frozenset(passed[each["cause"]]), "both") for _, passed in results)
        print(f"| `{each['cause']}` |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
