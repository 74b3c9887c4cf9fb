"""The program as an operator or a script meets it."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import time
from contextlib import suppress

from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE, SERVICE, WEB
from ..expect import answered, check, check_record, failed
from ..faults import iptables, sysctl
from ..scenario import Lab, scripted
from ..servers import NAME
from ..system import STATE, inside, kernel_has_tcx, kernel_version, netns_path, run
from ..tracer import Tracer
from ..traffic import in_turn, probe, query

DROP_REMOTE = iptables("node1", f'-A FORWARD -d {DNS2.address} -m comment --comment "evil \x1b[2J" -j DROP')
DIG = f"ip netns exec client dig +time=1 +tries=1 @{SERVICE} {NAME}"


def finish(command: list[str]) -> subprocess.CompletedProcess[str]:
    with inside("node1"):
        return subprocess.run(command, capture_output=True, text=True, timeout=180)


def assert_cannot_trace(command: list[str], words: str) -> None:
    done = finish(command)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (3, "", 1) and words in done.stderr, done


@scripted("a command runs under the tracer, and --fail turns its failed query into exit status 1")
def command_fails(lab: Lab) -> None:
    with DROP_REMOTE():
        done = finish(lab.command("-o", "json", "--fail", "--", *shlex.split(DIG)))
    *exchanges, incident, summary = (each for each in map(json.loads, done.stdout.splitlines()) if each["type"] != "node-change")
    check_record(incident, {"type": "incident", "state": "open", "cause": "firewall-rule"})
    check(exchanges, [failed("dropped", "firewall-rule", schema=1, node="lab", evidence__comment="evil \x1b[2J")])
    check_record(summary, {"type": "summary", "exchanges": 1, "failed": 1, "causes": {"firewall-rule": 1}, "command_status": 9})
    assert done.returncode == 1 and "timed out" in done.stderr, done


@scripted("an ignored failure is marked and does not count; filters narrow the output, not the diagnosis")
def filters_and_ignore(lab: Lab) -> None:
    filters = ("--name", "*.SHOP.svc.*", "--netns", netns_path("client"), "--server", DNS2.address, "--server", DNS1.address)
    with lab.trace(*filters, "--ignore", "firewall-rule", "--fail") as tracer:
        others = in_turn(query(name="other.cluster.local"), query("web"), probe(), query(server="10.96.0.12"))
        lab.observe(in_turn(others, query(server=LOCAL_SERVICE)), [answered(ignored=False)], True, tracer)
        with DROP_REMOTE():
            lab.observe(query(patience=0.2), [failed("dropped", "firewall-rule", ignored=True)], False, tracer)
        check_record(tracer.summary(), {"exchanges": 2, "ignored": 1})
        assert tracer.process.wait(60) == 0


@scripted("--not-netns leaves out a namespace's failures, and keeps the others'")
def filter_not_netns(lab: Lab) -> None:
    with lab.trace("--not-netns", netns_path("web")) as tracer, DROP_REMOTE():
        lab.observe(in_turn(query("web", patience=0.2), query(patience=0.2)),
                    [failed("dropped", "firewall-rule", client__address=CLIENT.address)], False, tracer)
        check_record(tracer.summary(), {"exchanges": 1})


@scripted("--port follows another DNS port in place of 53, and --duration ends the trace")
def port_and_duration(lab: Lab) -> None:
    with lab.trace("--port", "5353", "--duration", "3s", "--fail") as tracer:
        lab.observe(in_turn(query(), query(server="10.244.1.11", port=5353)), [answered(target__port=5353)], True, tracer)
        assert tracer.process.wait(60) == 0


@scripted("text output is quiet while all is well, folds repeats, and sums up on SIGTERM")
def text_output(lab: Lab) -> None:
    with Tracer(lab.command("--probe", WEB.address), "node1") as tracer:
        assert query()() and probe(process="prober")()
        time.sleep(0.5)
        assert tracer.results.read_text().count("\n") == 1, tracer.results.read_text()
        with DROP_REMOTE():
            assert not any([query(patience=0.1)() for _ in range(4)])
            time.sleep(0.5)
        assert tracer.stop(signal.SIGTERM) == 0
    text = tracer.results.read_text()
    assert text.count("DROPPED") == 1 and "\x1b" not in text, text
    for part in (r"DNAT to 10\.244\.2\.9:53", r"x dropped in", r'evil \\x1b\[2J', r"same, 3 more times",
                 r"5 queries, 1 probe in .*: 4 failed, 0 events lost", r"4  firewall-rule", r"10\.244\.2\.9:53 +1 of 5 answered"):
        assert re.search(part, text), f"{part} is not in:\n{text}"


def text_on_terminal(lab: Lab, environment: str) -> str:
    screen, terminal = pty.openpty()
    with Tracer(["env", "TERM=xterm", environment, *lab.command()], "node1", terminal), DROP_REMOTE():
        os.close(terminal)
        assert not query(patience=1)()
    text = b""
    with open(screen, "rb", buffering=0) as reader, suppress(OSError):
        while piece := reader.read(65536):
            text += piece
    return text.decode()


@scripted("a terminal gets a live count, and colour unless NO_COLOR is set")
def terminal_output(lab: Lab) -> None:
    for environment, coloured in (("NO_COLOR=", True), ("NO_COLOR=1", False)):
        text = text_on_terminal(lab, environment)
        assert re.search(r"\r\x1b\[K[^\n]*0 queries", text) and "DROPPED" in text, text
        assert bool(re.search(r"\x1b\[[0-9;]*m", text)) == coloured, text


@scripted("doctor finds every hook, in the form that was asked for", core=True)
def doctor(lab: Lab) -> None:
    text = run("node1", f"{lab.binary} doctor --attach {lab.attach}")
    form = "kprobe" if lab.attach == "kprobe" else "fentry"
    assert "MISSING" not in text and "idle" not in text and re.search(rf"ip_forward +{form}", text), text
    assert re.search(rf"^tc +{'tcx' if kernel_has_tcx() else 'clsact'}", text, re.MULTILINE), text
    assert "4 pods, uplink eth0" in text and ("fentry" in text) == (form == "fentry"), text
    assert re.search(rf"direct-reading +{'yes' if kernel_version() >= (6, 2) else 'no'}", text), text
    assert re.search(r"Only with --standby.*cannot see:.*the way between the sockets", text, re.DOTALL), text


@scripted("no root, no BTF and a refused load each give one sentence and exit status 3")
def cannot_trace(lab: Lab) -> None:
    command = [lab.binary, "--attach", lab.attach]
    assert_cannot_trace(["setpriv", "--reuid=65534", *command], "needs root")
    without_btf = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]
    assert_cannot_trace([*without_btf, *command], "no BTF")
    # Root of a user namespace has every capability, and the kernel refuses it all the same.
    assert_cannot_trace(["unshare", "-Urn", *command], "refused")


@scripted("a BTF file stands in for the kernel's, and hidden kernel addresses only cost the function's name")
def btf_file(lab: Lab) -> None:
    run(None, f"cp /sys/kernel/btf/vmlinux {STATE}/vmlinux.btf")
    command = [lab.binary, "-o", "json", "--all", "--btf", f"{STATE}/vmlinux.btf"]
    with sysctl(None, "kernel/kptr_restrict", "2")(), Tracer(command, "node1") as tracer:
        lab.observe(query(), [answered()], True, tracer)
        with DROP_REMOTE():
            record, = lab.observe(query(patience=0.2), [{"outcome": "dropped", "where__function": None}], False, tracer)
        assert record["cause"] == "firewall-rule", record
        assert any("kptr_restrict" in spot for spot in tracer.summary()["blind_spots"])
