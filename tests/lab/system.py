"""Network namespaces, and commands and processes inside them."""

import ctypes
import json
import os
import shlex
import signal
import subprocess
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

STATE = Path("/run/lab")
# Under tools/test --host, the network of the machine whose kernel the lab shares.
HOST_NETNS = os.environ.get("DNSTRACE_LAB_HOST_NETNS")
BPFTOOL = Path("build/bin/bpftool").resolve()
CLONE_NEWNET = 0x40000000
PR_SET_NAME = 15
libc = ctypes.CDLL(None, use_errno=True)


class Skip(Exception):
    """The scenario cannot run on this kernel. The message says why."""


def require_lab() -> None:
    if not HOST_NETNS and not Path("/run/control/command").exists():
        raise SystemExit("the lab loads BPF and edits networks, so it runs only under tools/run-vm or tools/test --host")
    STATE.mkdir(exist_ok=True)


def require_own_kernel(change: str) -> None:
    if HOST_NETNS:
        raise Skip(f"it would {change} for the whole machine")


def bpftool(arguments: str) -> Any:
    """The build found one that runs. In an arm64 guest that is the guest's own, at the same path."""
    return json.loads(run(None, f"{BPFTOOL} -j {arguments}"))


def kernel_version() -> tuple[int, ...]:
    return tuple(map(int, os.uname().release.split(".")[:2]))


def kernel_has(name: str) -> bool:
    """A type or a function."""
    return f"\0{name}\0".encode() in Path("/sys/kernel/btf/vmlinux").read_bytes()


def kernel_has_tcx() -> bool:
    return kernel_has("tcx_link")


def netns_path(netns: str) -> str:
    return f"/run/netns/{netns}"


def inode(netns: str) -> int:
    return os.stat(netns_path(netns)).st_ino


def enter(descriptor: int) -> None:
    if libc.setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


@contextmanager
def inside(netns: str | None) -> Iterator[None]:
    """Sockets and processes that are made meanwhile stay in the namespace."""
    with open("/proc/thread-self/ns/net") as home, open(netns_path(netns) if netns else home.name) as target:
        enter(target.fileno())
        try:
            yield
        finally:
            enter(home.fileno())


def run(netns: str | None, command: str, stdin: str = "", check: bool = True) -> str:
    with inside(netns):
        done = subprocess.run(shlex.split(command), input=stdin, capture_output=True, text=True, timeout=120)
    if check and done.returncode != 0:
        raise RuntimeError(f"in {netns}, '{command}' failed: {done.stderr}{done.stdout}{stdin}")
    return done.stdout


def ip(netns: str | None, commands: str) -> None:
    run(netns, "ip -batch -", commands + "\n")


def sysctl(netns: str | None, name: str, value: str) -> str:
    """Returns the old value. `name` has slashes, as under /proc/sys."""
    with inside(netns):
        path = Path("/proc/sys", name)
        old = path.read_text().strip()
        path.write_text(value)
    return old


def resident_mib(pid: int, field: str = "VmRSS") -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def wait_for(condition: Callable[[], object], what: str, seconds: float = 30, pause: float = 0.02) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(pause)


def fork(name: str, netns: str | None, work: Callable[[], object]) -> int:
    """Runs `work` in a process with that name, and returns its pid."""
    with inside(netns):
        pid = os.fork()
        if pid == 0:
            try:
                libc.prctl(PR_SET_NAME, name.encode())
                work()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
    return pid


def join(pid: int) -> None:
    assert os.waitpid(pid, 0)[1] == 0, "a lab process failed"


def kill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


@contextmanager
def on_first_cpu() -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {0})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
