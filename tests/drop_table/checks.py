"""A name that a new kernel has changed shows here as a kind that nothing leads to."""

import fnmatch
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..functions import run
from .kernels import names_in

KERNELS = ("5.10", "6.1", "6.12", "newest")
# Debian's compiler inlines these, and another may not.
INLINED = {"sch_handle_ingress", "sch_handle_egress", "__dev_xmit_skb"}
# Linux 6.14 added this reason, and the lab's newest kernel no longer has it.
BETWEEN_LAB_KERNELS = {"CAKE_FLOOD"}
# The first lab kernel that has a reason, where that is not the first with any.
FIRST_WITH = {"FRAG_*": "6.12"}


@dataclass(frozen=True)
class Row:
    kind: str
    reason: str
    function: str

    @property
    def names_reason(self) -> bool:
        return self.reason not in ("", "*")

    def fits(self, kernel: str) -> bool:
        names = names_in(kernel)
        return bool((not self.names_reason or fnmatch.filter(names.reasons, self.reason))
                    and fnmatch.filter(names.functions, self.function))


@cache
def table() -> list[Row]:
    return [Row(*line.split("\t")) for line in run("build/tests/print_drop_table").decode().splitlines()]


def assert_kinds_are_reached(rows: list[Row], kernels: tuple[str, ...]) -> str:
    for kernel in kernels:
        reached = {row.kind for row in rows if row.fits(kernel)}
        missing = [row for row in rows
                   if row.kind not in reached and KERNELS.index(kernel) >= KERNELS.index(FIRST_WITH.get(row.reason, "5.10"))]
        assert not missing, f"kernel {kernel} has none of {missing}"
    return f"({len(rows)} rows)"


def test_each_row_fits_some_kernel(_: Path) -> None:
    dead = [row for row in table()
            if row.function not in INLINED and row.reason not in BETWEEN_LAB_KERNELS and not any(map(row.fits, KERNELS))]
    assert not dead, dead


def test_each_kernel_has_the_functions(_: Path) -> str:
    return assert_kinds_are_reached([row for row in table() if not row.names_reason], KERNELS)


def test_each_kernel_with_reasons_has_those(_: Path) -> str:
    assert not names_in("5.10").reasons
    return assert_kinds_are_reached([row for row in table() if row.names_reason], KERNELS[1:])
