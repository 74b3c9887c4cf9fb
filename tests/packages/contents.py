"""The files themselves. Nothing here needs a VM."""

import re
import subprocess
from pathlib import Path

from ..functions import run
from .made import FOLDER, binary, commit, made

# What is typed, a word that must be offered, and one that must not.
COMPLETIONS = (("dnstrace ch", "check", "trace"), ("dnstrace --du", "--duration", "check"),
               ("dnstrace check --", "--server", "--duration"), ("dnstrace report -o ", "pcapng", "README.md"),
               ("dnstrace --attach ", "kprobe", "json"), ("dnstrace explain no-", "no-route", "rp-filter"))


def unpacked(folder: Path) -> Path:
    run("tar", "-C", folder, "--strip-components=1", "-xf", made("*amd64.tar.gz"))
    return folder


def assert_completes(command: list[str | Path]) -> None:
    for line, offered, left_out in COMPLETIONS:
        words = run(*command, line, timeout=60).decode().split()
        assert offered in words and left_out not in words, (line, words)


def test_binary_is_static_stripped_and_small(_: Path) -> str:
    headers = run("readelf", "--wide", "--program-headers", "--sections", "--dynamic", binary()).decode()
    assert ".text" in headers and not re.search(r"INTERP|NEEDED|\.symtab|\.debug_", headers), headers
    size = binary().stat().st_size
    assert size <= 10 << 20
    assert re.fullmatch(rf"dnstrace [\d.]+ \(commit {commit()}(-modified)?\)\n", run(binary(), "--version").decode())
    return f"{size / 2**20:.1f} MiB"


def test_tarball_and_deb_hold_the_same(folder: Path) -> None:
    subprocess.run(["sha256sum", "--quiet", "--check", "SHA256SUMS"], cwd=FOLDER, check=True)
    (folder / "tarball").mkdir()
    run("dpkg-deb", "-x", made("*amd64.deb"), folder / "deb")
    (folder / "deb/usr/share/zsh/vendor-completions").rename(folder / "deb/usr/share/zsh/site-functions")
    run("diff", "-r", unpacked(folder / "tarball"), folder / "deb/usr")
    assert (folder / "tarball/bin/dnstrace").read_bytes() == binary().read_bytes()


def test_man_page_and_reference_have_every_option(folder: Path) -> None:
    page = unpacked(folder) / "share/man/man1/dnstrace.1.gz"
    # It has no date, so that a commit always gives the same package.
    complaints = subprocess.run(["mandoc", "-T", "lint", "-W", "warning", page], capture_output=True, text=True).stdout
    assert not [line for line in complaints.splitlines() if "missing date" not in line], complaints
    text = re.sub(".\b", "", run("mandoc", "-T", "ascii", page).decode())
    reference = Path("docs/reference.md").read_text()
    commands = re.findall(r"^ +dnstrace (\w+)$", text, re.MULTILINE)
    assert {"trace", "check", "report"} < set(commands), text
    for command in commands:
        for flag in set(re.findall(r"--[a-z-]+", run(binary(), command, "--help").decode())) - {"--help"}:
            assert flag in text and flag in reference, flag


def test_bash_completion(folder: Path) -> None:
    script = '''source "$0"; read -ra COMP_WORDS <<<"$1"; [[ $1 != *' ' ]] || COMP_WORDS+=('')
                COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _dnstrace; echo "${COMPREPLY[@]}"'''
    assert_completes(["bash", "-c", script, unpacked(folder) / "share/bash-completion/completions/dnstrace"])


def test_fish_completion(folder: Path) -> None:
    script = unpacked(folder) / "share/fish/vendor_completions.d/dnstrace.fish"
    assert_completes(["env", f"HOME={folder}", f"PATH={folder}/bin:/usr/bin:/bin", "fish", "-c",
                      "source $argv[1]; complete -C $argv[2] | cut -f 1", script])


def test_zsh_completion(folder: Path) -> None:
    assert_completes(["zsh", "-f", Path(__file__).with_name("complete.zsh"), unpacked(folder) / "share/zsh/site-functions"])
