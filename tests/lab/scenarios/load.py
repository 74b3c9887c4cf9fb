"""Under load the totals are exact; under more than it can take, memory stays bounded and no verdict is false."""

import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import closing

from .. import messages
from ..cluster import CLIENT, LOCAL_SERVICE, WEB
from ..expect import check_record, failed, has
from ..faults import iptables, nft
from ..packet_queue import PacketQueue
from ..scenario import Lab, scripted
from ..servers import NAME
from ..system import STATE, inside, kernel_version, resident_mib, run, wait_for
from ..tracer import METRICS_ADDRESS, Tracer, scrape_metrics
from ..traffic import open_socket, query

DROP_SOME = nft("node1", "ip lossy", """chain gate { type filter hook forward priority 0;
                                                     udp dport 53 numgen inc mod 250 == 0 counter drop; }""")
DROP_ALL = iptables("node1", "-A FORWARD -p udp --dport 53 -j DROP")
# Under emulation any process may stand still for a second.
PATIENT = ("--slow", "20s", "--timeout", "20s")
ROOMY = ("--ring-size", "32768")
SO_SNDBUFFORCE = 32


def dnsperf(count: int) -> tuple[int, int]:
    """How many were answered, and how many lost."""
    names = STATE / "names"
    names.write_text("".join(f"n{number}.cluster.local A\n" for number in range(count)))
    with inside("client"):
        text = subprocess.run(["dnsperf", "-s", LOCAL_SERVICE, "-d", names, "-n", "1", "-q", "100", "-t", "8"],
                              capture_output=True, text=True, timeout=900, check=True).stdout
    answered, lost = (int(re.findall(rf"Queries {word}: +(\d+)", text)[0]) for word in ("completed", "lost"))
    assert answered + lost == count, text
    return answered, lost


def rule_counter() -> int:
    return int(re.findall(r"counter packets (\d+)", run("node1", "nft list table ip lossy"))[0])


def quiet_trace(lab: Lab, *options: str) -> Tracer:
    return Tracer(lab.command("-o", "json", *PATIENT, *options), "node1")


def assert_recovers(lab: Lab, tracer: Tracer) -> None:
    time.sleep(1)
    with DROP_ALL():
        lab.observe(query(), [failed("dropped", "firewall-rule")], False, tracer)


@scripted("of 100,000 queries from dnsperf, as many are answered and dropped as it and the rule's counter say", stress=True)
def load_exact_totals(lab: Lab) -> None:
    with quiet_trace(lab, *ROOMY) as tracer, DROP_SOME():
        answered, lost = dnsperf(100_000)
        assert lost == rule_counter() == 400
        summary = tracer.summary()
    strays = [each for each in tracer.unclaimed if each["type"] == "exchange" and each["cause"] != "firewall-rule"]
    assert not strays, "\n".join(map(json.dumps, strays))
    check_record(summary, {"outcomes": {"answered": answered, "dropped": lost}, "lost_events": 0})


@scripted("a healthy run of dnsperf gives no finding")
def load_healthy(lab: Lab) -> None:
    with quiet_trace(lab, *ROOMY) as tracer:
        assert dnsperf(10_000) == (10_000, 0)
        check_record(tracer.summary(), {"outcomes": {"answered": 10_000}, "failed": 0, "lost_events": 0})


@scripted("hops that find the kernel's table full go through the ring, and every path is whole and in order", core=True)
def load_hop_table_full(lab: Lab) -> None:
    # The smallest ring holds ten round trips, and its table another nineteen. Older kernels have no table.
    count = 24 if kernel_version() >= (6, 2) else 8
    with quiet_trace(lab, "--ring-size", "64", "--all", "--hops") as tracer:
        assert query()()
        time.sleep(0.5)
        since = time.time()
        tracer.process.send_signal(signal.SIGSTOP)
        try:
            assert all(query()() for _ in range(count))
        finally:
            tracer.process.send_signal(signal.SIGCONT)
        records = tracer.exchanges(count, since, 20)
        since = time.time()
        assert query()()
        records += tracer.exchanges(1, since, 20)
        check_record(tracer.summary(), {"lost_events": 0, "failed": 0})
    paths = {tuple((hop["step"], hop["netns"], hop["device"]) for hop in each["hops"]) for each in records}
    assert len(records) == count + 1 and len(paths) == 1 and len(paths.pop()) >= 24, records


@scripted("thousands of queries that wait in the stack together, ahead of NAT, are not taken for dropped", core=True, stress=True)
def load_crowded_stack(lab: Lab) -> None:
    count = 4000
    hold = nft("node1", "ip crowd", "chain hold { type filter hook prerouting priority -150; udp dport 53 queue num 0; }")
    with quiet_trace(lab, *ROOMY, "--timeout", "15s") as tracer, hold(), closing(PacketQueue("node1")) as queue, \
            open_socket(CLIENT.name, LOCAL_SERVICE, socket.SOCK_DGRAM, 5) as client:
        client.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 8 << 20)
        for ident in range(count):
            client.sendto(messages.question(NAME, ident), (LOCAL_SERVICE, 53))
        sent = time.monotonic()
        for _ in range(count):
            queue.release(1)
            client.recv(512)
        time.sleep(max(sent + 16 - time.monotonic(), 1))
        summary = tracer.summary()
    # Each query that found no room in the kernel's table counts as a lost event, and may be counted twice.
    assert summary["failed"] == 0 and 0 < summary["lost_events"] < count / 4, summary
    check_record(summary, {"blind_spots": has("too many waited in the kernel")})
    assert count <= summary["exchanges"] <= count + summary["lost_events"], summary


@scripted("a tiny ring overflows again and again: the losses are counted, and no verdict is false", stress=True)
def load_tiny_ring(lab: Lab) -> None:
    with quiet_trace(lab, "--ring-size", "64", "--timeout", "3s") as tracer:
        with DROP_SOME():
            done = threading.Event()

            def stutter() -> None:
                while not done.wait(0.4):
                    tracer.process.send_signal(signal.SIGSTOP)
                    time.sleep(0.1)
                    tracer.process.send_signal(signal.SIGCONT)
            stuttering = threading.Thread(target=stutter)
            stuttering.start()
            try:
                answered, _ = dnsperf(3000)
            finally:
                done.set()
                stuttering.join()
        assert_recovers(lab, tracer)
        summary = tracer.summary()
    assert summary["lost_events"] > 0 and 0 < summary["outcomes"]["answered"] <= answered, summary
    failures = [record for record in tracer.unclaimed if record["type"] == "exchange"]
    assert summary["failed"] == len(failures) + 1, summary
    for record in failures:
        # One socket sends them in order, so the name tells which ones the rule took.
        assert record["cause"] == "firewall-rule" and int(record["dns"]["name"][1:].split(".")[0]) % 250 == 0, record


def ask_in_vain(count: int, name: str) -> None:
    with open_socket(WEB.name, WEB.address, socket.SOCK_DGRAM, 5) as server, \
            open_socket(WEB.name, WEB.address, socket.SOCK_DGRAM, 5) as client:
        server.bind(("127.0.0.1", 53))
        for ident in range(count):
            client.sendto(messages.question(f"{name}{ident}.test", ident), ("127.0.0.1", 53))
            server.recv(512)
    time.sleep(1)


@scripted("a flood of unanswered queries stays within 128 MiB, and a new failure is still named", stress=True)
def load_unanswered_flood(lab: Lab) -> None:
    count = 20_000
    with quiet_trace(lab, "--timeout", "10m") as tracer:
        ask_in_vain(count, "n")
        assert_recovers(lab, tracer)
        assert resident_mib(tracer.process.pid, "VmHWM") <= 128
        check_record(tracer.summary(), {"outcomes": {"unknown": count, "dropped": 1}, "lost_events": 0})


@scripted("while nobody reads standard output the totals go on, the gap is reported, and printing then resumes", stress=True)
def load_stalled_reader(lab: Lab) -> None:
    reader, writer = os.pipe()
    tracer = Tracer(lab.command("-o", "json", "--all", "--hops", "--metrics", METRICS_ADDRESS, *PATIENT, *ROOMY), "node1", writer)
    os.close(writer)
    with tracer, open(reader) as output:
        idle = resident_mib(tracer.process.pid)
        assert dnsperf(8000) == (8000, 0)
        wait_for(lambda: 'outcome="answered"} 8000' in scrape_metrics(), "the tracer to catch up", 300, pause=1)
        lines: list[str] = []
        reading = threading.Thread(target=lambda: lines.extend(output))
        grown = resident_mib(tracer.process.pid) - idle
        reading.start()

        def prints_again() -> bool:
            assert query(name="later.cluster.local")()
            asked.append(True)
            return any("later.cluster.local" in line for line in lines[-len(asked):])
        asked: list[bool] = []
        try:
            wait_for(prints_again, "a new exchange in the output", 120, pause=0.5)
            time.sleep(0.5)
        finally:
            tracer.stop()
            reading.join()
    summary = json.loads(lines[-1])
    printed = sum('"type":"exchange"' in line for line in lines)
    assert grown < 40 and summary["outcomes"] == {"answered": 8000 + len(asked)}, (grown, summary)
    check_record(summary, {"blind_spots": has("its reader was too slow")})
    left_out = re.findall(r"([\d,]+) exchanges? in the output", str(summary["blind_spots"]))
    assert sum(int(each.replace(",", "")) for each in left_out) == summary["exchanges"] - printed, summary
