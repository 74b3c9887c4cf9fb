"""What a scenario is, and the running lab that it gets."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from . import cards, system
from .cluster import Layout
from .expect import Expectation, answered, check
from .faults import NOTHING, Fault
from .system import HOST_NETNS, STATE, Skip, inside, netns_path, wait_for
from .tracer import Record, Tracer, start_of
from .traffic import Traffic, impatient

TIMEOUT_SECONDS = 2
RETRY_SECONDS = 5
# What standby may say of a failure whose path it did not see, if no retry says more.
GENERAL_CAUSES = ("kernel-drop", "no-answer", "no-listener", "server-silent", "server-error", "slow-answer")
# The others' retries and controls on standby are stress tests.
RETRIED_ALWAYS = ("firewall-rule", "lost-outside", "probe-syn-dropped")
CONTROLLED_ALWAYS = ("client-asks-twice-one-node", "client-closes-early-one-node", "healthy-wire-large")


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


@dataclass
class Lab:
    binary: str
    attach: str
    shared: list[Tracer] = field(default_factory=list)  # one for each attach mode, and all must agree
    demo: bool = False
    node: str | None = "node1"  # the namespace that dnstrace runs in
    wire: str = "veth"  # as in Layout
    causes: set[str] = field(default_factory=set)  # those that the running scenario has seen named rightly

    @property
    def tracer(self) -> Tracer:
        return self.shared[0]

    def narrate(self, words: str) -> None:
        if self.demo:
            time.sleep(0.3)
            print(f"\n# {words}", flush=True)

    def await_change(self, detail: str) -> None:
        """Waits until each tracer has reported a change of the node with these words, in the last few seconds."""
        for tracer in self.shared:
            tracer.record(time.time() - 5, type="change", detail=detail)
        # The poll that saw the change may have read the devices just before it.
        time.sleep(0.3)

    def await_hook(self, traffic: Traffic, shows_it: Callable[[Record], object], tracer: Tracer | None = None) -> None:
        """Repeats one exchange until its record shows the work of a hook that is attached only on demand."""
        def is_shown() -> bool:
            since = time.time()
            with impatient(True):
                traffic()
            return all([shows_it(each.exchanges(1, since)[0]) for each in ([tracer] if tracer else self.shared)])
        wait_for(is_shown, "a hook that is attached on demand", pause=0.3)

    def command(self, *options: str) -> list[str]:
        # The machine's own queries are not the scenario's, and --node-netns hides them already.
        if HOST_NETNS and "--node-netns" not in options:
            options = ("--not-netns", HOST_NETNS, *options)
        return [self.binary, "--attach", self.attach, "--timeout", f"{TIMEOUT_SECONDS}s", *options]

    def trace(self, *options: str, netns: str | None = None) -> Tracer:
        netns = netns or self.node
        tracer = Tracer(self.command("-o", "json", "--all", "--hops", *options), netns)
        if self.demo:
            print("\n$ sudo dnstrace", *options, flush=True)
            # One file has one writer.
            shown = [word + ".demo" if before in ("-w", "--write") else word for before, word in zip(("", *options), options)]
            tracer.companion = Tracer(self.command(*shown), netns, sys.stdout)
        return tracer

    def standby(self, *options: str) -> Tracer:
        """Without --all, which would have the kernel count nothing."""
        if self.attach == "kprobe" and self.wire in cards.DRIVERS:
            raise Skip("the kernel skips a kprobe when a card's interrupt comes during another, and standby then misses a packet")
        return Tracer(self.command("--standby", "-o", "json", "--hops", *options), self.node)

    def report(self, *arguments: Path | str) -> list[Record]:
        output = subprocess.check_output([self.binary, "report", "-o", "json", *arguments])
        return list(map(json.loads, output.splitlines()))

    def observe(self, traffic: Traffic, expected: list[Expectation], works: bool,
                tracer: Tracer | None = None) -> list[Record]:
        """Sends the traffic, and checks both what its client and what the tracer made of it."""
        since = time.time()
        with impatient(all(each.get("outcome") in ("dropped", "left-node") for each in expected) and not works):
            worked = traffic()
        records = self.expect(since, expected, tracer)
        assert worked == works, "the client got no answer" if works else "the fault did not stop the client"
        return records

    def expect(self, since: float, expected: list[Expectation], tracer: Tracer | None = None) -> list[Record]:
        """Checks the exchanges that began after `since`, and returns them."""
        reports = [each.exchanges(len(expected), since) for each in ([tracer] if tracer else self.shared)]
        for records in reports:
            check(records, expected)
        for record, expectation in zip(reports[0], expected):
            if expectation.get("cause"):
                try_command(record["confirm"], self.node)
                self.causes.add(record["cause"])
        return reports[0]


@cache
def try_command(command: str, node: str | None = "node1") -> None:
    """A `confirm` command must run as printed. A search that finds nothing ends with 1, and tcpdump would wait."""
    if "tcpdump" not in command:
        with inside(node):
            done = subprocess.run(f"PATH=$PATH:{STATE}; {command}", shell=True, capture_output=True, text=True, errors="replace",
                                  timeout=120)
        assert done.returncode == 0 or (done.returncode == 1 and not done.stderr), done


@dataclass
class Scenario:
    name: str
    about: str
    run: Callable[[Lab], None]
    setup: Setup = WHOLE_KERNEL
    core: bool = False  # runs on every kernel in an ordinary test run
    verdicts: bool = False  # it is about a verdict, though it starts dnstrace itself
    last: bool = False  # nothing can be traced after it
    stress: bool = False  # it is a flood or has many starts, so an ordinary test run leaves it to tools/test --matrix

    def over(self, card: str) -> "Scenario":
        layout = self.setup.layout
        return self if layout.wire == "copying" else replace(self, setup=replace(self.setup, layout=replace(layout, wire=card)))


@dataclass
class Registry:
    scenarios: list[Scenario] = field(default_factory=list)

    def add(self, scenario: Scenario) -> None:
        assert all(scenario.name != other.name for other in self.scenarios), f"two scenarios are named {scenario.name}"
        self.scenarios.append(scenario)


REGISTRY = Registry()


def as_list(expected: Expectation | list[Expectation]) -> list[Expectation]:
    return expected if isinstance(expected, list) else [expected]


def unacknowledged_queries() -> set[str]:
    """The client's closed TCP sockets that would send a query again, into the next scenario's count."""
    return {line.split()[2] for line in system.run("client", "ss -Htn state fin-wait-1 dport 53").splitlines()}


def add_standby_control(name: str, about: str, traffic: Traffic, count: int, setup: Setup, given: Fault) -> None:
    def run(lab: Lab) -> None:
        with given(), lab.standby(*setup.options or ()) as tracer:
            assert traffic(), "the client got no answer"
            expect_calm(tracer, count)
    REGISTRY.add(Scenario(f"standby-control-{name}", f"standby counts it, and does not wake: {about}", run,
                          replace(setup, options=None), stress=name not in CONTROLLED_ALWAYS))


def expect_calm(tracer: Tracer, count: int) -> None:
    """Ends a trace on standby, which must have counted so many exchanges and found nothing."""
    time.sleep(TIMEOUT_SECONDS + 0.3)
    summary = tracer.summary()
    found = [each for each in tracer.unclaimed if each["type"] in ("exchange", "standby")]
    outcomes = summary["outcomes"]
    assert not found and summary["exchanges"] == count and not outcomes.get("unknown"), (count, outcomes, found)


def healthy(name: str, about: str, traffic: Traffic, expect: Expectation | list[Expectation],
            setup: Setup = WHOLE_KERNEL, core: bool = False, given: Fault = NOTHING) -> None:
    def run(lab: Lab) -> None:
        with given():
            lab.observe(traffic, as_list(expect), works=True)
    REGISTRY.add(Scenario(name, about, run, setup, core))
    add_standby_control(name, about, traffic, len(as_list(expect)), setup, given)


def broken(name: str, about: str, fault: Fault, traffic: Traffic, expect: Expectation | list[Expectation],
           setup: Setup = WHOLE_KERNEL, core: bool = False, healthy_count: int = 1, still_works: bool = False,
           given: Fault = NOTHING) -> None:
    """The same traffic goes first without the fault, as `healthy_count` exchanges that must give no finding.

    `given` is in place for both.
    """
    def run(lab: Lab) -> None:
        with given():
            lab.narrate("First the healthy control, about which dnstrace says nothing.")
            lab.observe(traffic, [answered()] * healthy_count, works=True)
            lab.narrate(f"Now the fault: {about}.")
            with fault():
                lab.observe(traffic, as_list(expect), works=still_works)

    failures = [each for each in as_list(expect) if each.get("cause")]

    def retry_on_standby(lab: Lab) -> None:
        earlier = unacknowledged_queries()
        with given(), lab.standby(*setup.options or ()) as tracer:
            assert traffic(), "the healthy control got no answer"
            # Only a server that is known to have been asked counts when connect() fails.
            time.sleep(0.6)
            with fault():
                began = time.time()
                assert traffic() == still_works
                time.sleep(max(began + RETRY_SECONDS - time.time(), 0))
                retried = time.time()
                has_healed = traffic() and not still_works
                if not has_healed:
                    lab.expect(retried, failures, tracer)
            tracer.summary()
        wait_for(lambda: unacknowledged_queries() <= earlier, "closed sockets to stop sending their queries", 40, 0.3)
        causes = {each["cause"] for each in tracer.unclaimed if each["type"] == "exchange" and start_of(each) < retried}
        assert causes and causes <= {*GENERAL_CAUSES, *(each["cause"] for each in failures)}, f"the first try got {causes}"
        if has_healed:
            raise Skip("the first try was reported, and the kernel had mended the fault by the retry")

    REGISTRY.add(Scenario(name, about, run, setup, core))
    if given is not NOTHING:
        add_standby_control(name, f"the healthy control of '{about}'", traffic, healthy_count, setup, given)
    if core and failures:
        REGISTRY.add(Scenario(f"standby-retry-{name}", f"on standby, a retry gets the full verdict: {about}", retry_on_standby,
                              replace(setup, options=None), stress=name not in RETRIED_ALWAYS))


def scripted(about: str, setup: Setup = NO_TRACE, core: bool = False, name: str = "", verdicts: bool = False,
             last: bool = False, stress: bool = False) -> Callable[[Callable[[Lab], None]], None]:
    """For what does not fit the two forms above. Without a name, the function's becomes the scenario's."""
    return lambda run: REGISTRY.add(
        Scenario(name or run.__name__.replace("_", "-"), about, run, setup, core, verdicts, last, stress))
