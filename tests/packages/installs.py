"""Each way onto a node gives a dnstrace that traces there."""

import json
import shlex
import shutil
from pathlib import Path

from ..functions import run
from .from_git import installed_prefix
from .made import binary, commit, made

TRACE_ONCE = Path(__file__).with_name("trace-once").resolve()


def assert_traces(*vm: str | Path) -> None:
    records = map(json.loads, run("tools/run-vm", "--timeout", "240", *vm).splitlines())
    verdicts = {(each["target"]["address"], each["outcome"], each["cause"]) for each in records if each["type"] == "exchange"}
    assert verdicts == {("127.0.0.1", "answered", None), ("127.0.0.2", "dropped", "no-listener")}, verdicts


def assert_traces_without_checkout(preparation: str) -> None:
    checkout = shlex.quote(str(Path.cwd()))
    assert_traces("sh", "-ec", f"{preparation}; cp {shlex.quote(str(TRACE_ONCE))} /run; cd /; mount -t tmpfs none {checkout}; "
                               "/run/trace-once")


def busybox_root(folder: Path) -> Path:
    programs = folder / "root/bin"
    programs.mkdir(parents=True)
    for source, name in ((shutil.which("busybox"), "busybox"), (binary(), "dnstrace"), (TRACE_ONCE, "trace-once")):
        shutil.copy(str(source), programs / name)
    (programs / "sh").symlink_to("busybox")
    return programs.parent


def test_binary_traces_beside_busybox_alone(folder: Path) -> None:
    assert_traces("--root", busybox_root(folder), "trace-once")


def test_deb_installs_and_traces(_: Path) -> None:
    assert_traces_without_checkout(f"dpkg --no-triggers -i {shlex.quote(str(made('*amd64.deb')))} >/dev/null")


def test_install_from_git_url_traces(folder: Path) -> None:
    # Out of the checkout, which the guest hides.
    prefix = Path(shutil.copytree(installed_prefix(), folder / "installed", symlinks=True))
    assert run(prefix / "bin/dnstrace", "--version").decode().endswith(f"(commit {commit()})\n")
    assert (prefix / "share/man/man1/dnstrace.1").exists()
    assert_traces_without_checkout(f"PATH={prefix}/bin:$PATH")


def test_build_passes_over_a_bpftool_that_does_not_run(folder: Path) -> None:
    """Ubuntu's is a wrapper, which fails unless the running kernel's own tools are installed."""
    wrapper = folder / "bpftool"
    wrapper.write_text("#!/bin/sh\necho 'WARNING: bpftool not found for kernel' >&2\nexit 2\n")
    wrapper.chmod(0o755)
    run("env", f"PATH={folder}:/usr/bin:/bin", "cmake", "-S", ".", "-B", folder / "build", "-DDNSTRACE_TESTS=OFF")
    assert b"bpftool v" in run(folder / "build/bin/bpftool", "version")


def test_vm_boots_a_kernel_split_as_ubuntu_does(folder: Path) -> None:
    """The lab's own kernel is packed again: its image in one package, and its modules, compressed with zstd, in two more."""
    kernel = Path(run("tools/fetch-kernel", "6.12").decode().strip())
    modules, = (kernel / "lib/modules").iterdir()
    parts: dict[str, list[str]] = {"image": [], "modules": ["drivers/virtio", "drivers/char", "fs/overlayfs"],
                                   "modules-extra": ["fs/9p", "fs/netfs", "net/9p"]}
    for part, trees in parts.items():
        root = folder / part
        (root / "DEBIAN").mkdir(parents=True)
        (root / "DEBIAN/control").write_text(f"Package: linux-{part}\nVersion: 1\nArchitecture: amd64\n")
        for tree in trees:
            shutil.copytree(modules / "kernel" / tree, root / "lib/modules" / modules.name / "kernel" / tree)
        for module in list(root.rglob("*.ko")):
            run("zstd", "-q", "--rm", module)
    (folder / "image/boot").mkdir()
    Path(shutil.copy(kernel / "vmlinuz", folder / f"image/boot/vmlinuz-{modules.name}")).chmod(0o600)
    for listing in ("modules.builtin", "modules.builtin.modinfo", "modules.order"):
        shutil.copy(modules / listing, folder / "modules/lib/modules" / modules.name)
    (folder / "packages").mkdir()
    for part in parts:
        run("dpkg-deb", "-Zzstd", "-z1", "--build", folder / part, folder / "packages")
    vm: list[str | Path] = ["env", f"DNSTRACE_CACHE={folder}/cache", "tools/run-vm", "--kernel"]
    assert run(*vm, folder / "packages", "uname", "-r").decode() == modules.name + "\n"
    run(*vm, folder / "packages/linux-image_1_amd64.deb", "true", status=2)
