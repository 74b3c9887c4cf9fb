"""Recordings, metrics, the library, and what plugin developers ask for."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from ..cluster import CLIENT, DNS2, LOCAL_SERVICE, SERVICE6
from ..expect import PRESENT, answered, check, check_record, failed
from ..faults import behaves, commands, iptables, sysctl
from ..runtimes import Sandbox
from ..scenario import Lab, scripted
from ..servers import NAME, UPSTREAM
from ..system import HOST_NETNS, STATE, inside, run, wait_for
from ..tracer import METRICS_ADDRESS, Record, Tracer, start_of, scrape_metrics
from ..traffic import in_turn, probe, query, tcp_queries

DROP = iptables("node1", f'-A FORWARD -d {DNS2.address} -m comment --comment "evil \x1b[2J" -j DROP')


def report(lab: Lab, *options: str | Path, status: int = 0) -> tuple[list[Record], str]:
    """With no privileges, and with none of the lab in sight."""
    for each in options:
        if isinstance(each, Path):
            os.chown(each, 65534, 65534)
    done = subprocess.run(["unshare", "-n", "setpriv", "--reuid=65534", lab.binary, "report", "-o", "json", *options],
                          capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done
    return list(map(json.loads, done.stdout.splitlines())), done.stderr


def exchanges_in(records: list[Record]) -> list[Record]:
    return [each for each in records if each["type"] == "exchange"]


@scripted("a report gives what the live trace gave, without root, and takes the same filters", core=True)
def record_and_report(lab: Lab) -> None:
    path = STATE / "whole.gz"
    path.write_text("an older file")
    with Sandbox("shop/cart", CLIENT.name).crio()(), lab.trace("-w", str(path), "--stack") as tracer:
        assert in_turn(query(), query(server=SERVICE6), query("web", LOCAL_SERVICE), tcp_queries([NAME]), probe())()
        with DROP():
            assert not query(patience=0.5)()
        summary = tracer.summary()
    assert path.stat().st_mode & 0o777 == 0o600
    (*replayed, totals), log = report(lab, path, "--all", "--hops")
    assert len(replayed) == len(tracer.unclaimed) and len(exchanges_in(replayed)) == 6 and not log, (replayed, log)
    if HOST_NETNS:
        totals["blind_spots"].remove("what the filters of the recording left out")
    for live, again in zip([*tracer.unclaimed, summary], [*replayed, totals]):
        assert abs(start_of(live) - start_of(again)) < (1 if live is summary else 0.01), (live, again)
        assert {**live, "time": 0, "duration_us": 0} == {**again, "time": 0, "duration_us": 0}, (live, again)
    for options, count in ((["--pod", "cart"], 4), (["--netns", "web"], 2), (["-n", "shop", "--server", SERVICE6], 1)):
        assert len(exchanges_in(report(lab, path, "--all", *options)[0])) == count, options
    states = [each for each in report(lab, path, "--state", "--fail", status=1)[0] if each["type"] == "node-state"]
    assert any(each["what"] == "routes" and "10.244.2.0/24 via 192.0.2.12" in str(each["lines"]) for each in states), states


@scripted("a recording made under sudo is the user's own, and its report ignores what the trace ignored")
def record_under_sudo(lab: Lab) -> None:
    path = STATE / "mine.gz"
    command = lab.command("-o", "json", "-w", str(path), "--fail", "--ignore", "firewall-rule")
    with Tracer(["env", "SUDO_UID=1000", "SUDO_GID=1001", *command], "node1") as tracer, DROP():
        lab.observe(query(), [failed("dropped", "firewall-rule", ignored=True)], False, tracer)
        assert tracer.stop() == 0
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (1000, 1001, 0o600)
    junit = run(None, f"setpriv --reuid=1000 {lab.binary} report {path} --fail -o junit")
    assert 'failures="0" errors="0" skipped="1"' in junit, junit


@scripted("a recording keeps what each verdict asked about the node, for a second fault a moment after the first too")
def record_state_used(lab: Lab) -> None:
    path = STATE / "state.gz"
    with lab.trace("-w", str(path)) as tracer:
        with DROP():
            lab.observe(query(), [failed("dropped", "firewall-rule")], False, tracer)
        with sysctl("node1", f"net/ipv4/conf/{CLIENT.veth}/forwarding", "0")():
            lab.observe(query(), [failed("dropped", "forwarding-off")], False, tracer)
    lines = [(each["what"], line) for each in report(lab, path, "--state")[0] for line in each.get("lines", [])]
    assert ("sysctls", f"net/ipv4/conf/{CLIENT.veth}/forwarding = 0") in lines, lines
    assert any(what == "matching-rules" and f"dnat to {DNS2.address}:53" in line for what, line in lines), lines


@scripted("a device's name, with quotes, markup, an escape and invalid UTF-8, stays text in each format and in `confirm`")
def hostile_device(lab: Lab) -> None:
    path, name = STATE / "hostile.gz", b"<i>';>owned;\x1b\xff"
    with inside("node1"):
        subprocess.run([b"sh", b"-ec", b'ip link add "$0" up type dummy; tc qdisc add dev "$0" root pfifo limit 0; '
                                       b'ip route add 203.0.113.9 dev "$0"', name], check=True)
        try:
            with lab.trace("-w", str(path)) as tracer:
                assert not query(server="203.0.113.9", patience=0.3)()
                [record] = tracer.exchanges(1, 0)
            subprocess.run(record["confirm"], shell=True, cwd=STATE, capture_output=True)
        finally:
            subprocess.run([b"ip", b"link", b"delete", name], check=True)
    assert record["cause"] == "queue-drop" and "owned" in record["confirm"] and not (STATE / "owned").exists(), record
    for form in ("text", "json", "html", "junit"):
        text = run(None, f"{lab.binary} report {path} --state -o {form}")
        assert "owned" in text and "\x1b" not in text and (form in ("text", "json") or "<i>" not in text), text


@scripted("after SIGKILL a recording has all but its last second, the queries that were still open too")
def record_killed(lab: Lab) -> None:
    path = STATE / "killed.gz"
    with lab.trace("-w", str(path), "--failures-only", "--timeout", "60s") as tracer:
        assert all(query()() for _ in range(20)) and not query(server="192.0.2.1")()
        with behaves("upstream", "silent")():
            assert not query(server=UPSTREAM, patience=1.5)()
        tracer.stop(signal.SIGKILL)
    (*records, totals), log = report(lab, path, "--all")
    check(exchanges_in(records), [failed("dropped", "no-listener"), {"outcome": "unknown", "target__address": UPSTREAM}])
    check_record(totals, {"exchanges": 22, "outcomes__answered": 20, "backends__answered": 20})
    assert "ends abruptly" in log, log


@scripted("a full disk stops the recording and not the trace, and what was written can be read")
def record_disk_full(lab: Lab) -> None:
    path = STATE / "small/full.gz"
    with commands("node1", f"mount --mkdir -t tmpfs -o size=16k none {path.parent}", f"umount -l {path.parent}")():
        with lab.trace("-w", str(path)) as tracer:
            wait_for(lambda: query()() and "No space left" in tracer.log.read_text(), "the disk to fill", 60)
            time.sleep(0.5)
            lab.observe(query(), [answered()], True, tracer)
            assert tracer.stop() == 2
        records, log = report(lab, path)
    assert records[-1]["exchanges"] > 10 and "ends abruptly" in log, (records, log)


@scripted("--hook adds hops at a function of the kernel and of a module, and --stack gives the stack at a drop", core=True)
def hook_and_stack(lab: Lab) -> None:
    functions = ["ip_output", "nf_hook_slow"] + ["nf_conntrack_in"] * Path("/sys/kernel/btf/nf_conntrack").exists()
    recording = STATE / "hooks.gz"
    with lab.trace("--stack", "-w", str(recording), *(f"--hook={each}" for each in functions)) as tracer:
        [healthy] = lab.observe(query(), [answered()], True, tracer)
        with DROP():
            [lost] = lab.observe(query(), [failed("dropped", "firewall-rule", where__function=PRESENT, stack="ip_forward")],
                                 False, tracer)
    for record in (healthy, lost):
        assert {each["function"] for each in record["hops"] if each["step"] == "hook"} == set(functions), record
        assert record["hops"] == sorted(record["hops"], key=lambda each: int(each["offset_us"])), record
    assert "stack" not in healthy and not any("bpf" in each for each in lost["stack"]), lost
    lines = run(None, f"{lab.binary} report --hops {recording}").splitlines()
    assert {name for line in lines if "(--hook)" in line for name in functions + ["ip_forward"] if name in line} == {
        each["function"] for each in lost["hops"] if each["step"] == "hook"}, lines


@scripted("--hook says why a function will not do")
def hook_refused(lab: Lab) -> None:
    for function, words in (("tcp_close", "takes no sk_buff"), ("no_such_function", "no such function")):
        done = subprocess.run(lab.command("--hook", function), capture_output=True, text=True)
        assert done.returncode == 2 and function in done.stderr and words in done.stderr, done


@scripted("--metrics counts by outcome, cause, namespace and backend, and names no query")
def metrics(lab: Lab) -> None:
    with Sandbox('sh"op\\/cart', CLIENT.name).crio()(), lab.trace("--metrics", "localhost:9753"), DROP():
        assert query(server=LOCAL_SERVICE)() and not query(patience=0.3)()
        wait_for(lambda: "firewall-rule" in scrape_metrics(), "the failure", pause=0.2)
        text = scrape_metrics()
        with inside("node1"):
            second = subprocess.run(lab.command("--metrics", METRICS_ADDRESS), capture_output=True, text=True)
    for line in (r'exchanges_total{kind="dns",namespace="sh\"op\\",outcome="answered"} 1',
                 r'failures_total{kind="dns",namespace="sh\"op\\",cause="firewall-rule",ignored="false"} 1',
                 f'backend_queries_total{{backend="{DNS2.address}:53",outcome="dropped"}} 1',
                 'latency_seconds_count{kind="dns"} 1', "lost_events_total 0"):
        assert f"\ndnstrace_{line}\n" in text, text
    assert NAME not in text and second.returncode == 2 and "already in use" in second.stderr, second
    run(None, "promtool check metrics", text)


def assert_example_traces(program: str) -> None:
    with inside("node1"):
        example = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert example.stdout and example.stdout.readline() == "tracing\n"
    assert query()()
    with DROP():
        assert not query(patience=0.5)()
    lines = example.communicate(timeout=60)[0].splitlines()
    assert (lines, example.returncode) == ([f"answered {NAME} ", f"dropped {NAME} firewall-rule", "1 of 2 failed"], 0)


@scripted("a program built against the installed library, or the first release's header, receives exchanges, and stops")
def library(lab: Lab) -> None:
    assert_example_traces("build/example/embed")
    assert_example_traces("build/tests/embed_of_release")
    # Another user might not reach the library, in a private checkout.
    unprivileged = ["setpriv", "--bounding-set=-all,+dac_read_search"]
    refused = subprocess.run([*unprivileged, "build/example/embed"], capture_output=True, text=True)
    assert refused.returncode == 1 and "needs root" in refused.stderr, refused
