"""The running cluster that each scenario gets."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from ..lab.expect import Expectation, check_record
from ..lab.report import Report
from ..lab.scenario import Lab, try_command
from ..lab.system import wait_for
from ..lab.tracer import Record, Tracer, start_of
from .cluster import PATIENCE
from .workloads import Workloads

# Kubernetes keeps the emulated CPUs busy, and that is not what is under test.
LENIENT = ("--timeout", "5s", "--slow", "5s")


@dataclass
class Cluster:
    lab: Lab
    tracer: Tracer  # older than every pod, and than kube-proxy
    pods: Workloads

    def exchanges(self, since: float, wanted: Callable[[Record], object], count: int = 1, patience: float = 60) -> list[Record]:
        """Picks them out from among the probes, which never stop."""
        def found() -> list[Record]:
            self.tracer.read()
            return [each for each in self.tracer.unclaimed
                    if each["type"] == "exchange" and start_of(each) >= since and wanted(each)]
        wait_for(lambda: len(found()) >= count, f"{count} exchanges", patience, 0.5)
        return found()

    def expect(self, records: list[Record], expectation: Expectation) -> None:
        for record in records:
            check_record(record, expectation)
        if expectation.get("cause"):
            try_command(records[0]["confirm"], None)
            self.lab.causes.add(records[0]["cause"])

    def expect_incident(self, failures: list[Record], cause: str) -> None:
        check_record(self.tracer.incident_of(failures), {"cause": cause})

    def check(self, *options: str, status: int) -> Report:
        done = subprocess.run([self.lab.binary, "check", "-o", "json", *LENIENT, *options], capture_output=True, text=True,
                              timeout=PATIENCE)
        assert done.returncode == status and not done.stderr, done
        report = Report(done.stdout)
        assert len(report.summary["incidents"]) == status, f"each check here meets one fault at most: {done.stdout}"
        return report


Test = Callable[[Cluster], None]
TESTS: dict[str, tuple[str, Test, bool]] = {}


def scenario(about: str, name: str = "", stress: bool = False) -> Callable[[Test], None]:
    return lambda test: TESTS.update({"kubernetes-" + (name or test.__name__.replace("_", "-")): (about, test, stress)})
