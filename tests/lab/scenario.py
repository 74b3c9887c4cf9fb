"""What a scenario is, and the running lab that it gets."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .cluster import Layout
from .expect import Expectation, answered, check
from .faults import Fault
from .system import netns_path
from .tracer import Record, Tracer
from .traffic import Traffic

TIMEOUT_SECONDS = 2


@dataclass(frozen=True)
class Setup:
    """Scenarios with equal setups share one cluster and one trace, which runs in node1."""

    layout: Layout = Layout()
    options: tuple[str, ...] | None = ()  # None for scenarios that start dnstrace themselves


WHOLE_KERNEL = Setup()
NO_TRACE = Setup(options=None)


def seen_from(node: str, layout: Layout = Layout()) -> Setup:
    """As on a real node, where the rest of the cluster is out of sight."""
    return Setup(layout, ("--node-netns", netns_path(node)))


class Skip(Exception):
    """The scenario cannot run on this kernel. The message says why."""


@dataclass
class Lab:
    binary: str
    attach: str
    shared: Tracer | None = None
    narrate: Callable[[str], None] = lambda words: None

    def command(self, *options: str) -> list[str]:
        return [self.binary, "--attach", self.attach, "--timeout", f"{TIMEOUT_SECONDS}s", *options]

    def trace(self, *options: str, netns: str = "node1") -> Tracer:
        return Tracer(self.command("-o", "json", "--all", "--hops", *options), netns)

    def observe(self, traffic: Traffic, expected: list[Expectation], works: bool,
                tracer: Tracer | None = None) -> list[Record]:
        """Sends the traffic, and checks both what its client and what the tracer made of it."""
        tracer = tracer or self.shared
        assert tracer is not None
        since = time.time()
        worked = traffic()
        records = tracer.exchanges(len(expected), since)
        assert worked == works, "the client got no answer" if works else "the fault did not stop the client"
        check(records, expected)
        return records


@dataclass
class Scenario:
    name: str
    about: str
    run: Callable[[Lab], None]
    setup: Setup = WHOLE_KERNEL
    core: bool = False  # runs on every kernel in an ordinary test run


@dataclass
class Registry:
    scenarios: list[Scenario] = field(default_factory=list)

    def add(self, scenario: Scenario) -> None:
        assert all(scenario.name != other.name for other in self.scenarios), f"two scenarios are named {scenario.name}"
        self.scenarios.append(scenario)


REGISTRY = Registry()


def as_list(expected: Expectation | list[Expectation]) -> list[Expectation]:
    return expected if isinstance(expected, list) else [expected]


def healthy(name: str, about: str, traffic: Traffic, expect: Expectation | list[Expectation],
            setup: Setup = WHOLE_KERNEL, core: bool = False) -> None:
    def run(lab: Lab) -> None:
        lab.observe(traffic, as_list(expect), works=True)
    REGISTRY.add(Scenario(name, about, run, setup, core))


def broken(name: str, about: str, fault: Fault, traffic: Traffic, expect: Expectation | list[Expectation],
           setup: Setup = WHOLE_KERNEL, core: bool = False, healthy_count: int = 1, still_works: bool = False) -> None:
    """The same traffic goes first without the fault, as `healthy_count` exchanges that must give no finding."""
    def run(lab: Lab) -> None:
        lab.narrate("First the healthy control, about which dnstrace says nothing.")
        lab.observe(traffic, [answered()] * healthy_count, works=True)
        lab.narrate(f"Now the fault: {about}.")
        with fault():
            lab.observe(traffic, as_list(expect), works=still_works)
    REGISTRY.add(Scenario(name, about, run, setup, core))


def scripted(about: str, setup: Setup = NO_TRACE, core: bool = False) -> Callable[[Callable[[Lab], None]], None]:
    """For what does not fit the two forms above. The function's name becomes the scenario's."""
    return lambda run: REGISTRY.add(Scenario(run.__name__.replace("_", "-"), about, run, setup, core))
