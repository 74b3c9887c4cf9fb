"""Reads what `dnstrace check -o json` prints."""

import json
from dataclasses import dataclass

from .expect import Expectation, check_record, outline
from .tracer import Record


@dataclass
class Report:
    text: str

    def of_type(self, kind: str) -> list[Record]:
        return [each for each in map(json.loads, self.text.splitlines()) if each["type"] == kind]

    @property
    def summary(self) -> Record:
        [summary] = self.of_type("summary")
        return summary

    def checks(self, **fields: str) -> list[Record]:
        return [each for each in self.of_type("check") if all(each[name] == value for name, value in fields.items())]

    def targets(self, **fields: str) -> set[str]:
        return {f"{each['target']['address']}:{each['target']['port']}" for each in self.checks(**fields)}

    def assert_healthy(self) -> None:
        assert not self.summary["failed"], "\n".join(outline(each) for each in self.of_type("exchange") if each["cause"])
        assert self.checks() and self.checks() == self.checks(status="passed"), self.text

    def assert_verdicts(self, checks: list[Record], expectation: Expectation) -> None:
        assert checks, self.text
        exchanges = {each["id"]: each for each in self.of_type("exchange")}
        for each in checks:
            assert each["exchange"] in exchanges, each
            check_record(exchanges[each["exchange"]], expectation)
