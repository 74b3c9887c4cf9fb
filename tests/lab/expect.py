"""Compares JSON records with what a scenario expects.

An expectation names fields by path, with two underscores between the steps: `where__device="eth0"`. At the end of a path, an
array matches as a whole or by any one item. All the paths that lead through one array must be met by the same item.

`evidence__FIELD` is about the first item, which is the culprit. `evidence__KIND__FIELD` is about any one item of that kind.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .system import inode
from .tracer import Record

Expectation = dict[str, object]


@dataclass
class Test:
    words: str
    accepts: Callable[[Any], bool]

    def __repr__(self) -> str:
        return self.words


def netns(name: str) -> Test:
    return Test(f"the inode of {name}", lambda value: bool(value == inode(name)))


def has(part: str) -> Test:
    return Test(f"text with {part!r}", lambda value: isinstance(value, str) and part in value)


def one_of(*choices: object) -> Test:
    return Test(f"one of {choices}", lambda value: value in choices)


def between(low: float, high: float) -> Test:
    return Test(f"{low} to {high}", lambda value: value is not None and low <= value <= high)


def drop_reason(name: str) -> Test:
    """Kernels before 5.17 name no reasons."""
    def accepts(value: object) -> bool:
        with open("/sys/kernel/tracing/events/skb/kfree_skb/format") as fields:
            return value == (name if "reason" in fields.read() else None)
    return Test(f"{name}, where the kernel has reasons", accepts)


PRESENT = Test("not null", lambda value: value is not None)


def answered(**fields: object) -> Expectation:
    return {"outcome": "answered", "cause": None, "latency_us": PRESENT, **fields}


def failed(outcome: str, cause: str, **fields: object) -> Expectation:
    return {"outcome": outcome, "cause": cause, "explanation": PRESENT, "confirm": PRESENT, "fix": PRESENT,
            "hops__function": PRESENT, **fields}


def without_verdict(outcome: str, **fields: object) -> Expectation:
    return {"outcome": outcome, "cause": None, **fields}


def fits(value: Any, wanted: object) -> bool:
    values = [*value, value] if isinstance(value, list) else [value]
    return any(wanted.accepts(each) if isinstance(wanted, Test) else each == wanted for each in values)


def candidates_for(record: Record, path: str) -> tuple[str, str, list[Any]]:
    """The start of a path, its last field, and the objects that may have that field."""
    *start, field = path.split("__")
    holder = record.get(start[0]) if start else record
    objects = holder if isinstance(holder, list) else [holder or {}]
    if start == ["evidence"]:
        objects = objects[:1]
    elif len(start) == 2:
        objects = [each for each in objects if each["kind"] == start[1].replace("_", "-")]
    return "__".join(start), field, objects


def outline(record: Record) -> str:
    hops = ["\n    " + " ".join(str(value) for value in hop.values() if value is not None) for hop in record.get("hops", [])]
    return json.dumps({name: value for name, value in record.items() if name != "hops"}) + "".join(hops)


def check_record(record: Record, expectation: Expectation) -> None:
    remaining: dict[str, list[Any]] = {}
    for path, wanted in expectation.items():
        start, field, objects = candidates_for(record, path)
        objects = [each for each in remaining.get(start, objects) if field in each]
        remaining[start] = [each for each in objects if fits(each[field], wanted)]
        assert remaining[start], f"{path} is {[each[field] for each in objects]}, not {wanted!r}, in {outline(record)}"


def check(records: list[Record], expectations: list[Expectation]) -> None:
    assert len(records) == len(expectations), "\n".join(
        [f"{len(records)} exchanges were reported, not {len(expectations)}:", *map(outline, records)])
    for record, expectation in zip(records, expectations):
        check_record(record, expectation)
