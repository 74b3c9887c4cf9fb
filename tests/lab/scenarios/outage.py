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


def dropped_on(node: str) -> int:
    with nft(node, "ip outage", GATE)(), start_flood(COUNT) as flood:
        assert flood.wait(300) == 0
        return int(re.findall(r"counter packets (\d+)", run(node, "nft list table ip outage"))[0])


@scripted("30,000 queries are dropped on another node and stay open, and as many on this one: `failed` is the rules' counters",
          stress=True)
def outage_counts(lab: Lab) -> None:
    with folded_trace(lab, 60) as tracer:
        counters = {"lost-outside": dropped_on("node2"), "firewall-rule": dropped_on("node1")}
        wait_for(lambda: failures_printed(tracer) >= sum(counters.values()), f"all of {counters}", 90, pause=0.5)
        peak = resident_mib(tracer.process.pid, "VmHWM")
        summary = tracer.summary()
    check_record(summary, {"causes": counters, "failed": 2 * COUNT, "exchanges": 2 * COUNT, "lost_events": 0})
    assert failures_printed(tracer) == 2 * COUNT and tracer.results.stat().st_size < 100_000
    assert peak <= MOST_MIB, peak
    print(f"        the outage took {peak:.0f} MiB at most, and {tracer.results.stat().st_size:,} bytes of JSON", flush=True)


@scripted("in the midst of an outage, the first verdict comes within a second of the first timeout", stress=True)
def outage_first_verdict(lab: Lab) -> None:
    timeout = 3
    with nft("node2", "ip outage", GATE)(), folded_trace(lab, timeout) as tracer, start_flood(5 * RATE):
        wait_for(lambda: failures_printed(tracer), "a verdict", pause=0.05)
        printed = time.time()
    first, *_ = (each for each in tracer.unclaimed if each["type"] == "exchange")
    assert first["dns"]["name"] == "n0.cluster.local" and printed - start_of(first) < timeout + 1, (printed, first)
    print(f"        the first verdict came {printed - start_of(first) - timeout:.2f} s after its timeout", flush=True)
