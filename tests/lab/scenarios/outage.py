"""An outage of 30,000 queries, with the tracer and the client on one CPU."""

import re
import subprocess
import time

from ..cluster import SERVICE
from ..expect import check_record
from ..faults import nft
from ..scenario import Lab, scripted
from ..system import STATE, inside, netns_path, resident_mib, run, wait_for
from ..tracer import Tracer, start_of

COUNT, RATE, MOST_MIB = 30_000, 1000, 128
ON_ONE_CPU = ["taskset", "-c", "0"]
GATE = "chain gate { type filter hook forward priority 0; udp dport 53 counter drop; }"


def start_flood(count: int) -> subprocess.Popen[bytes]:
    (STATE / "names").write_text("".join(f"n{number}.cluster.local A\n" for number in range(count)))
    with inside("client"):
        return subprocess.Popen([*ON_ONE_CPU, "dnsperf", "-s", SERVICE, "-d", STATE / "names", "-n", "1", "-Q", str(RATE),
                                 "-q", "10000", "-t", "1"], stdout=subprocess.DEVNULL)


def folded_trace(lab: Lab, timeout: int) -> Tracer:
    options = ("-o", "json", "--fold", "--timeout", f"{timeout}s", "--node-netns", netns_path("node1"))
    return Tracer([*ON_ONE_CPU, *lab.command(*options)], "node1")


def failures_printed(tracer: Tracer) -> int:
    tracer.read()
    return sum({"exchange": 1, "repeat": each.get("count", 0)}.get(each["type"], 0) for each in tracer.unclaimed)


def assert_counts_all(lab: Lab, dropping_node: str, cause: str) -> None:
    with nft(dropping_node, "ip outage", GATE)(), folded_trace(lab, 60) as tracer:
        with start_flood(COUNT) as flood:
            assert flood.wait(300) == 0
        dropped = int(re.findall(r"counter packets (\d+)", run(dropping_node, "nft list table ip outage"))[0])
        wait_for(lambda: failures_printed(tracer) >= dropped, f"{dropped} failures", 90, pause=0.5)
        peak = resident_mib(tracer.process.pid, "VmHWM")
        summary = tracer.summary()
    check_record(summary, {"failed": dropped, "causes": {cause: COUNT}, "exchanges": COUNT, "lost_events": 0})
    assert failures_printed(tracer) == COUNT and tracer.results.stat().st_size < 100_000
    assert peak <= MOST_MIB, peak


@scripted("a rule drops 30,000 queries at 1,000 a second: `failed` is its counter, in 128 MiB and a few lines of JSON")
def outage_on_the_node(lab: Lab) -> None:
    assert_counts_all(lab, "node1", "firewall-rule")


@scripted("the same on another node, so that all are open at once")
def outage_elsewhere(lab: Lab) -> None:
    assert_counts_all(lab, "node2", "lost-outside")


@scripted("in the midst of an outage, the first verdict comes within a second of the first timeout")
def outage_first_verdict(lab: Lab) -> None:
    timeout = 3
    with nft("node2", "ip outage", GATE)(), folded_trace(lab, timeout) as tracer, start_flood(5 * RATE):
        wait_for(lambda: failures_printed(tracer), "a verdict", pause=0.05)
        printed = time.time()
    first, *_ = (each for each in tracer.unclaimed if each["type"] == "exchange")
    assert first["dns"]["name"] == "n0.cluster.local" and printed - start_of(first) < timeout + 1, (printed, first)
