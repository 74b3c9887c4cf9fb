"""Reading recordings."""

import gzip
import os
import re
import subprocess
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..functions import run
from .samples import BINARY, KILLED, NODE1, NODE2, VERSION_1, WHOLE, blocks_in, records_in, report


def has_all_of(old: Any, new: Any) -> bool:
    """Later releases may add fields."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(name in new and has_all_of(value, new[name]) for name, value in old.items())
    if isinstance(old, list):
        return isinstance(new, list) and len(old) == len(new) and all(map(has_all_of, old, new))
    return bool(old == new)


def test_version_1_opens_whole(folder: Path) -> None:
    for path in (NODE1, NODE2, WHOLE, KILLED):
        expected = records_in(gzip.decompress((VERSION_1 / f"{path.stem}.json.gz").read_bytes()))
        found = records_in(report(path, "-o", "json", "--all", "--hops", "--state"))
        found = [each for each in found if each["type"] != "incident"]  # a later type of record
        assert len(found) == len(expected), path
        for old, new in zip(expected, found):
            assert has_all_of(old, new), (old, new)


def test_the_format_is_as_documented(folder: Path) -> None:
    text = b"".join(run("protoc", "--decode=dnstrace.Block", "docs/recording.proto", stdin=each)
                    for each in blocks_in(WHOLE)).decode()
    assert not re.search(r"^ *\d+[: ]", text, re.MULTILINE), "a field is not in the .proto file"
    assert all(part in text for part in ('node: "lab"', "outcome: DROPPED", '"shop/cart"', "kind: PROBE", "ending {")), text


def test_input_may_be_a_pipe(folder: Path) -> None:
    first, second = NODE1.read_bytes(), NODE2.read_bytes()
    assert report("-", stdin=first) == report(NODE1)
    assert report("-", "--part", str(len(first)), "--part", str(len(second)), stdin=first + second) == report(NODE1, NODE2)
    report("-", stdin=first + second, status=2)
    report("/dev/zero", status=2)


def test_a_recording_is_not_overwritten_by_its_report(folder: Path) -> None:
    copy = folder / "copy.gz"
    copy.write_bytes(WHOLE.read_bytes())
    report(copy, "--output-file", copy, status=2)
    assert copy.read_bytes() == WHOLE.read_bytes()


def test_a_recording_from_standard_input_is_not_overwritten(folder: Path) -> None:
    copy = folder / "copy.gz"
    copy.write_bytes(WHOLE.read_bytes())
    for command in ('"$0" report - --output-file "$1" <"$1"', 'cat "$1" | "$0" report - --output-file "$1"',
                    '"$0" report "$1" >>"$1"'):
        run("sh", "-c", command, BINARY, copy, status=2)
        assert copy.read_bytes() == WHOLE.read_bytes(), command


def test_the_whole_copy_is_read_whichever_comes_first(folder: Path) -> None:
    cut = folder / "cut.gz"
    cut.write_bytes(NODE1.read_bytes()[:4000])
    assert report(cut, NODE1) == report(NODE1, cut) == report(NODE1) != report(cut)


def test_a_file_that_cannot_be_read_costs_no_other(folder: Path) -> None:
    cut = folder / "cut.gz"
    for size in (0, 5, 200):
        cut.write_bytes(NODE1.read_bytes()[:size])
        *found, summary = records_in(report(cut, NODE1, "-o", "json", status=2))
        assert found == records_in(report(NODE1, "-o", "json"))[:-1] and summary["inconclusive"], size
        assert "cut.gz" in summary["blind_spots"][-1], summary


def test_an_ignored_namespace_that_has_no_pod_gets_a_warning(folder: Path) -> None:
    done = subprocess.run([BINARY, "report", WHOLE, "--fail", "--ignore", "firewall-rule:shop,shpo"], capture_output=True)
    assert done.returncode == 0 and done.stderr.endswith(b"named shpo\n") and done.stderr.count(b"\n") == 1, done


def test_damage_at_the_end_loses_nothing_and_is_no_pass(folder: Path) -> None:
    expected = records_in(report(WHOLE, "-o", "json", "--all"))[:-1]
    for place in range(-8, 0):
        damaged = bytearray(WHOLE.read_bytes())
        damaged[place] ^= 1
        *found, summary = records_in(report("-", "-o", "json", "--all", stdin=damaged, status=2))
        assert found == expected and summary["inconclusive"], place
    [suite] = ElementTree.fromstring(report("-", "-o", "junit", stdin=damaged, status=2))
    assert ["damaged" in str(each.get("message")) for each in suite.iter("error")] == [True]


def test_a_recording_may_be_unpacked_packed_again_or_padded(folder: Path) -> None:
    packed = WHOLE.read_bytes()
    plain = gzip.decompress(packed)
    for same in (plain, gzip.compress(plain[:999]) + gzip.compress(plain[999:]), packed + bytes(512)):
        assert report("-", stdin=same) == report(WHOLE)


def test_input_after_the_last_part_is_read(folder: Path) -> None:
    first, second = NODE1.read_bytes(), NODE2.read_bytes()
    assert report("-", "--part", str(len(first)), stdin=first + second) == report(NODE1, NODE2)
    done = subprocess.run([BINARY, "report", "-", "--part", "4000"], input=first, capture_output=True)
    assert done.returncode == 2 and b"after the last --part" in done.stderr, done


def test_folding_keeps_the_count(folder: Path) -> None:
    *records, summary = records_in(report(NODE1, NODE2, "-o", "JSON", "--fold"))
    assert sum({"exchange": 1, "repeat": each.get("count")}.get(each["type"]) or 0 for each in records) == summary["failed"]


def test_a_joined_report_counts_repeats_before_their_incident_ends(folder: Path) -> None:
    records = records_in(report(NODE1, NODE2, "-o", "json", "--fold"))
    incident_of = {each["id"]: each["incident"] for each in records if each["type"] == "exchange"}
    states = {}
    for each in records:
        if each["type"] == "incident":
            states[each["id"]] = each["state"]
        assert each["type"] != "repeat" or states[incident_of[each["of"]]] == "open", each
    assert any(each["type"] == "repeat" for each in records) and "resolved" in states.values(), states
    text = report(NODE1, NODE2).decode()
    assert re.search(r"RESOLVED .*\n.*node2", text) and "backend 10.96.0.10" not in text, text


def test_an_unknown_pod_is_an_error(folder: Path) -> None:
    done = subprocess.run([str(BINARY), "report", str(WHOLE), "--pod", "shop/crat"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and "did you mean shop/cart" in done.stderr, done


def test_a_stretch_of_time_and_a_cause_can_be_chosen(folder: Path) -> None:
    def causes(*options: str, zone: str = "UTC") -> list[str]:
        records = records_in(run("env", f"TZ={zone}", BINARY, "report", NODE1, NODE2, "-o", "json", *options))
        assert records[-1]["failed"] == sum(each["exchanges"] for each in records[-1]["incidents"])
        return [each["cause"] for each in records if each["type"] == "exchange"]
    assert causes("--until", "15:18:36") == ["firewall-rule", "no-listener"]
    for since, zone in (("15:18:42", "UTC"), ("2026-12-25 16:18:42", "CET-1"), ("2026-12-25 16:18:42 CET", "CET-1"),
                        ("2026-12-25T15:18:42.5Z", "CET-1"), ("2026-12-25T10:18:42-05:00", "UTC"), ("0:18:42", "JST-9")):
        assert causes("--since", since, zone=zone) == ["server-silent"], since
    assert causes("--since", "2026-12-25", "--until", "2026-12-25") == causes("--since", "15:00")
    assert causes("--since", "15:00") == causes("--since", "9000d ago")
    assert causes("--cause", "no-listener,Firewall_Rule") == causes("--until", "15:18:36") and not causes("--since", "16:00")
    for bad in (("--since", "noon"), ("--since", "2026-02-30"), ("--until", "1798000000"), ("--since", "25:00"),
                ("--since", "15:19", "--until", "15:17"), ("--cause", "bad-luck")):
        report(NODE1, *bad, status=2)


def test_text_has_its_date_and_zone_and_leads_with_incidents(folder: Path) -> None:
    text = run("env", "TZ=JST-9", BINARY, "report", NODE1, NODE2).decode()
    assert text.index("incident ") < text.index("On 2026-12-26, in JST (UTC+0900)") < text.index("00:18:36 DROPPED"), text


def test_a_time_of_day_is_on_the_recordings_day(folder: Path) -> None:
    def totals(*window: str) -> object:
        return records_in(run("env", "TZ=UTC", BINARY, "report", WHOLE, "-o", "json", *window))[-1]["exchanges"]
    assert totals("--since", "00:00", "--until", "23:59") == totals("--since", "03:00") == totals() != 0
    assert totals("--since", "15:00", "--until", "00:05") == totals() and totals("--until", "03:00") == 0
    report(WHOLE, "--until", "15.17", status=2)


def test_a_window_does_not_move_an_incidents_start(folder: Path) -> None:
    assert b"began    2026-12-25 15:18:37" in run("env", "TZ=UTC", BINARY, "report", NODE1, NODE2, "--since", "15:18:40")


def test_a_cause_that_did_not_happen_passes(folder: Path) -> None:
    report(WHOLE, "--fail", "--cause", "no-route")
    report(WHOLE, "--fail", "--cause", "firewall-rule", status=1)
    report(WHOLE, "--fail", "--cause", "no-route", "--name", "nobody.asks", status=4)


def test_a_failure_can_be_expected(folder: Path) -> None:
    report(WHOLE, "--fail", "--expect", "firewall-rule:shop")
    for unmet in ("firewall-rule:default", "no-route"):
        assert b"did not happen" in report(WHOLE, "--expect", unmet, status=1)


def measure(folder: Path, count: int) -> tuple[float, int]:
    """CPU seconds and peak KiB."""
    run("build/tests/make_recording", NODE1, folder / "long.gz", str(count))
    # A child of this process would start with its peak.
    command = ["/usr/bin/time", "-f", "%U %S %M", str(BINARY), "report", str(folder / "long.gz")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"{count:,} queries" in done.stdout, done.stdout[-2000:]
    user, system, peak = done.stderr.split()
    return float(user) + float(system), int(peak)


def test_memory_is_flat(folder: Path) -> str:
    count = int(os.environ.get("DNSTRACE_REPLAY_COUNT", 300000))
    (_, small), (seconds, large) = measure(folder, count // 10), measure(folder, count)
    assert large < small * 1.1, (small, large)
    size = (folder / "long.gz").stat().st_size
    return f"{count / seconds:,.0f} exchanges a second, {size // count} bytes each; {small} KiB, and {large} at 10x"


def long_recordings(folder: Path, count: int) -> list[Path]:
    """Both sides of the same queries."""
    for sample in (NODE1, NODE2):
        run("build/tests/make_recording", sample, folder / sample.name, str(count))
    return [folder / each.name for each in (NODE1, NODE2)]


def cpu_seconds(*files: Path) -> float:
    done = subprocess.run(["/usr/bin/time", "-f", "%U %S", BINARY, "report", *files], capture_output=True, text=True, check=True)
    assert "were not joined" not in done.stdout, done.stdout[-2000:]
    return sum(map(float, done.stderr.split()))


def instructions(*files: Path) -> int:
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]
    done = subprocess.run([*counter, str(BINARY), "report", *files], capture_output=True, text=True, check=True)
    [count] = re.findall(r"I\s+refs:\s+([\d,]+)", done.stderr)
    return int(count.replace(",", ""))


def test_healthy_queries_are_joined_alike_with_and_without_their_paths(folder: Path) -> None:
    files = long_recordings(folder, 2000)
    for pair in (files, [NODE1, NODE2]):
        plain, whole = (records_in(report(*pair, "-o", "json", *more))[-1] for more in ((), ("--all",)))
        assert plain == whole, (plain, whole)
    assert b"2,000 queries" in report(*files)


def test_joining_costs_at_most_three_times_its_parts(folder: Path) -> str:
    """In instructions. A join's CPU time varies by a quarter with what else uses the processor's cache."""
    count = int(os.environ.get("DNSTRACE_REPLAY_COUNT", 100000))
    files = long_recordings(folder, count)
    ratio = instructions(*files) / sum(map(instructions, files))
    assert ratio <= 3, ratio
    parts, joined = sum(map(cpu_seconds, files)), cpu_seconds(*files)
    return f"{ratio:.2f}x the instructions; {joined:.1f} s joined, and {parts:.1f} s apart, for {count:,} exchanges each"
