"""Runs scenarios, with one cluster for each layout and one trace for each setup."""

import time
import traceback
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

from . import cluster
from .expect import outline
from .libbpf import unload_third_party
from .scenario import TIMEOUT_SECONDS, Lab, Scenario, Setup
from .system import Skip
from .tracer import Tracer, start_of
from .traffic import query


class Runner:
    def __init__(self, binary: str, attach_modes: list[str], demo: bool) -> None:
        self.binary, self.attach_modes, self.demo = binary, attach_modes, demo
        self.totals: Counter[str] = Counter()

    def run(self, scenarios: list[Scenario]) -> None:
        for last, layout in sorted(dict.fromkeys((each.last, each.setup.layout) for each in scenarios), key=lambda key: key[0]):
            self.run_layout(layout, [each for each in scenarios if (each.last, each.setup.layout) == (last, layout)])
        Tracer.wait_for_all()

    def run_layout(self, layout: cluster.Layout, scenarios: list[Scenario]) -> None:
        with ExitStack() as cleanup:
            try:
                cluster.build(layout, cleanup)
            except Skip as reason:
                for scenario in scenarios:
                    self.report(scenario, self.attach_modes, "skipped", f"({reason})", 0)
                return
            self.warm_up(layout)
            for setup in dict.fromkeys(each.setup for each in scenarios):
                # A shared trace is run in every mode at once, on the same traffic.
                for modes in [self.attach_modes] if setup.options is not None else [[each] for each in self.attach_modes]:
                    self.run_group([each for each in scenarios if each.setup == setup], setup, modes)

    @staticmethod
    def warm_up(layout: cluster.Layout) -> None:
        """A server's first answer waits for its code to be read from the host, and would count as slow."""
        others = () if layout.pods == "mizar" else (cluster.SERVICE6, cluster.ALT_SERVICE)
        for server in (cluster.SERVICE, cluster.LOCAL_SERVICE, *others):
            assert query(server=server, patience=20)(), f"the healthy cluster gave no answer from {server}"

    def run_group(self, scenarios: list[Scenario], setup: Setup, modes: list[str]) -> None:
        lab = Lab(self.binary, modes[0], demo=self.demo, wire=setup.layout.wire)
        with ExitStack() as cleanup:
            cleanup.callback(unload_third_party)
            for mode in modes if setup.options is not None else ():
                lab.shared.append(cleanup.enter_context(replace(lab, attach=mode).trace(*setup.options or ())))
            results = [(time.time(), scenario, *self.attempt(scenario, lab)) for scenario in scenarios]
            strays = [stray for tracer in lab.shared for stray in self.strays(tracer)]

        ends = [started for started, *_ in results[1:]] + [float("inf")]
        for (started, scenario, status, detail, seconds), end in zip(results, ends):
            late = [words for when, words in strays if started <= when < end]
            if late and status != "FAILED":
                status, detail = "FAILED", "\n".join(["more exchanges were reported than expected:", *late])
            self.report(scenario, modes, status, detail, seconds)

    def report(self, scenario: Scenario, modes: list[str], status: str, detail: str, seconds: float) -> None:
        self.totals[status] += 1
        if not self.demo or status != "ok":
            print(f"{status:8}{scenario.name} [{'+'.join(modes)}] {seconds:.1f} s", detail, flush=True)

    @staticmethod
    def attempt(scenario: Scenario, lab: Lab) -> tuple[str, str, float]:
        started = time.monotonic()
        try:
            lab.causes.clear()
            scenario.run(lab)
            status, detail = "ok", " ".join(sorted(lab.causes))
        except Skip as reason:
            status, detail = "skipped", f"({reason})"
        except Exception:
            status, detail = "FAILED", "\n" + traceback.format_exc(limit=-3)
        if not lab.shared:
            unload_third_party()
        return status, detail, time.monotonic() - started

    @staticmethod
    def strays(tracer: Tracer) -> list[tuple[float, str]]:
        """What no scenario expected. An exchange that is still open is reported as the trace ends."""
        time.sleep(TIMEOUT_SECONDS / 10)
        lost = tracer.summary()["lost_events"]
        strays = [(start_of(record), outline(record)) for record in tracer.unclaimed if record["type"] == "exchange"]
        return strays + [(time.time(), f"{lost} events were lost")] * (lost > 0)
