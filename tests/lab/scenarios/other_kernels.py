"""Kernels that are built or run otherwise than Debian's."""

import ctypes
import re
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from .. import tc_plane
from ..cluster import DNS2, LOCAL_SERVICE, SERVICE6, WEB
from ..expect import answered, check_record, failed, has, without_verdict
from ..faults import behaves, commands, iptables
from ..scenario import NO_TRACE, Lab, scripted
from ..servers import BIG_NAME, NAME, UPSTREAM
from ..system import STATE, Skip, bpftool, fork, inside, kill, require_own_kernel, run
from ..tracer import Tracer
from ..traffic import dig, query, tcp_queries

DROP_QUERIES = iptables("node1", "-A FORWARD -p udp --dport 53 -j DROP")


def trace_with_symbols(lab: Lab, keeps: Callable[[str, str], bool], *options: str) -> Tracer:
    """`keeps` gets each symbol's type and name."""
    symbols = STATE / "kallsyms"
    lines = Path("/proc/kallsyms").read_text().splitlines(keepends=True)
    symbols.write_text("".join(line for line in lines if keeps(line[17], line[19:-1])))
    return Tracer(["unshare", "-m", "sh", "-c", f'mount --bind {symbols} /proc/kallsyms && exec "$@"', "sh",
                   *lab.command("-o", "json", "--all", "--without", "symbol-lookup", *options)], "node1")


@scripted("without CONFIG_KALLSYMS_ALL and tcx, only what cannot be read is unknown", verdicts=True)
def kernel_without_data_symbols(lab: Lab) -> None:
    with trace_with_symbols(lab, lambda kind, _: kind in "tTwW", "--tc", "off") as tracer:
        lab.observe(query(), [answered()], True, tracer)
        lab.observe(tcp_queries([NAME], LOCAL_SERVICE), [without_verdict("unknown", unknown_because="unreadable")], True, tracer)
        since = time.time()
        with behaves("upstream", "silent")():
            assert not query(server=UPSTREAM, patience=0.1)()
            assert dig(name=BIG_NAME, options="-t TXT +bufsize=4096 +ignore")()
            lab.expect(since, [failed("unanswered", "server-silent"), {"cause": None}], tracer)
        with DROP_QUERIES():
            lab.observe(query(), [failed("dropped", "firewall-rule", confidence="observed")], False, tracer)


@scripted("a function that the compiler has inlined into built-in code is reported missing")
def kernel_without_a_function(lab: Lab) -> None:
    with trace_with_symbols(lab, lambda _, name: name != "ip6_forward", "--attach", "kprobe") as tracer:
        lab.observe(query(server=SERVICE6), [answered()], True, tracer)
        check_record(tracer.summary(), {"blind_spots": has("ip6_forward")})


@scripted("a program that the verifier rejects costs no other hook")
def kernel_rejects_a_program(lab: Lab) -> None:
    types = STATE / "btf"
    types.write_bytes(Path("/sys/kernel/btf/vmlinux").read_bytes().replace(b"\0nud_state\0", b"\0nud_other\0"))
    with lab.trace("--attach", "kprobe", "--btf", str(types)) as tracer:
        lab.observe(query(), [answered()], True, tracer)
        lab.observe(query(server=WEB.address), [failed("dropped", "no-listener", confidence="observed")], False, tracer)
        spots = tracer.summary()["blind_spots"]
    assert [each for each in spots if "neigh" in each] and not [each for each in spots if re.search("ip_|udp|kfree", each)], spots


def skipped_runs() -> int:
    return sum(each.get("recursion_misses", 0) for each in bpftool("prog show"))


def keep_hooks_busy() -> None:
    """Frees packets in process context, so that a timer's packet may find the hook for drops running."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        listener.bind("")
        address = listener.getsockname()
        listener.shutdown(socket.SHUT_RD)
        while True:
            try:
                sender.sendto(b"x", address)
            except OSError:
                pass


def send_to_closed_port() -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        while True:
            sender.sendto(b"x", ("127.0.0.1", 9))
            time.sleep(0.002)


@scripted("hooks that the kernel skips for other packets leave a verdict as it is", verdicts=True)
def kernel_skips_hooks(lab: Lab) -> None:
    later = commands("web", "tc qdisc add dev lo root netem delay 1ms", "tc qdisc del dev lo root")
    with lab.trace("--timeout", "6s") as tracer, behaves("upstream", "silent")(), later():
        since = time.time()
        assert not query(server=UPSTREAM, patience=0.2)()
        before = skipped_runs()
        workers = [fork("busy", "web", work) for work in (keep_hooks_busy, keep_hooks_busy, send_to_closed_port)]
        time.sleep(3)
        for worker in workers:
            kill(worker)
        skipped = skipped_runs() - before
        lab.expect(since, [failed("unanswered", "server-silent")], tracer)
    if skipped == 0:
        raise Skip("this kernel counted no skipped hook")


@scripted("under lockdown=confidentiality the refusal says so, and a check goes on untraced", last=True)
def kernel_locked_down(lab: Lab) -> None:
    require_own_kernel("lock the kernel down")
    Tracer.wait_for_all()
    run(None, "mount -t securityfs none /sys/kernel/security", check=False)
    lockdown = Path("/sys/kernel/security/lockdown")
    if "[confidentiality]" not in lockdown.read_text():
        lockdown.write_text("confidentiality")
    with inside("node1"):
        traced, checked = (subprocess.run([lab.binary, *words], capture_output=True, text=True, timeout=120) for words in (
            ("--duration", "1s"), ("check", "--netns", "client", "--server", LOCAL_SERVICE, NAME + ".")))
    assert traced.returncode == 3 and "locked down in confidentiality mode" in traced.stderr, traced
    assert checked.returncode == 0 and "locked down in confidentiality mode" in " ".join(checked.stdout.split()), checked


def read_maps() -> None:
    """As a network plugin's agent does. The kernel skips kprobes' programs on a CPU that is inside such a call."""
    libbpf = ctypes.CDLL("libbpf.so.1")
    size = 1 << 20
    array = libbpf.bpf_map_create(2, b"busy", 4, size, 1, None)
    assert array >= 0
    key, value = ctypes.c_uint(0), ctypes.create_string_buffer(size)
    while True:
        libbpf.bpf_map_lookup_elem(array, ctypes.byref(key), value)


@scripted("answers that a card brings in while another program reads its BPF maps are never called lost", NO_TRACE,
          core=True, stress=True)
def maps_read_meanwhile(lab: Lab) -> None:
    # Cilium's program puts the answer into the pod past the last tracepoint, so that only kprobes can see it arrive.
    for plane in (nullcontext(), tc_plane.running("cilium", in_sockets=True)):
        with plane, lab.trace("--timeout", "1s") as tracer:
            since = time.time()
            workers = [fork("busy", "web", read_maps) for _ in range(2)]
            try:
                assert all(query(server=DNS2.address)() for _ in range(80))
            finally:
                for worker in workers:
                    kill(worker)
            outcomes = Counter(each["outcome"] for each in tracer.exchanges(80, since))
        assert outcomes["answered"] > 0 and outcomes["answered"] + outcomes["unknown"] == 80, outcomes
