"""The lab's own comparisons, on which every scenario rests."""

from pathlib import Path

from ..lab.expect import Expectation, check_record

RECORD = {"evidence": [{"kind": "rule", "chain": "FORWARD", "verdict": "drop"}, {"kind": "route", "device": "eth0"},
                       {"kind": "rule", "chain": "KUBE-SEP", "verdict": "dnat"}],
          "hops": [{"step": "send", "device": "eth0"}, {"step": "drop", "device": "cali1"}], "dns": None}


def is_met(**expectation: object) -> bool:
    wanted: Expectation = expectation
    try:
        check_record(RECORD, wanted)
    except AssertionError:
        return False
    return True


def test_expectations_are_met_by_one_item(_: Path) -> None:
    assert is_met(evidence__chain="FORWARD", evidence__verdict="drop", evidence__route__device="eth0", dns=None)
    assert is_met(evidence__rule__chain="KUBE-SEP", evidence__rule__verdict="dnat", hops__step="drop", hops__device="cali1")
    assert not is_met(evidence__chain="FORWARD", evidence__verdict="dnat")
    assert not is_met(evidence__rule__chain="KUBE-SEP", evidence__rule__verdict="drop")
    assert not is_met(evidence__device="eth0")
    assert not is_met(hops__step="drop", hops__device="eth0")
    assert not is_met(dns__name=None)
