"""Compares JSON records with what a scenario expects.

An expectation names fields by path, with two underscores between the steps: `where__device="eth0"`.
Through an array, any one item may match; at the end of a path, so may the whole array.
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


def values_at(value: Any, path: list[str]) -> list[Any]:
    if isinstance(value, list):
        return [found for item in value for found in values_at(item, path)] + ([] if path else [value])
    if not path:
        return [value]
    return values_at(value[path[0]], path[1:]) if isinstance(value, dict) and path[0] in value else []


def outline(record: Record) -> str:
    hops = ["\n    " + " ".join(str(value) for value in hop.values() if value is not None) for hop in record.get("hops", [])]
    return json.dumps({name: value for name, value in record.items() if name != "hops"}) + "".join(hops)


def check_record(record: Record, expectation: Expectation) -> None:
    for path, wanted in expectation.items():
        values = values_at(record, path.split("__"))
        fits = any(wanted.accepts(value) if isinstance(wanted, Test) else value == wanted for value in values)
        assert fits, f"{path} is {values}, not {wanted!r}, in {outline(record)}"


def check(records: list[Record], expectations: list[Expectation]) -> None:
    assert len(records) == len(expectations), "\n".join(
        [f"{len(records)} exchanges were reported, not {len(expectations)}:", *map(outline, records)])
    for record, expectation in zip(records, expectations):
        check_record(record, expectation)
