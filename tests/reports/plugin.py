"""The kubectl plugin on more nodes than the test cluster has."""

from pathlib import Path
from xml.etree import ElementTree

from ..functions import run
from .samples import BINARY, NODE1, NODE2, records_in, report


def plugin(folder: Path, *arguments: str | Path, status: int = 0, silent_nodes: str = "") -> bytes:
    return run("env", f"PATH={Path(__file__).parent}:/usr/bin:/bin", f"LOG={folder}/log", f"BINARY={BINARY}",
               f"TMPDIR={folder}", f"SILENT_NODES={silent_nodes}", "deploy/kubectl-dnstrace", *arguments, status=status)


def test_plugin_joins_recordings(folder: Path) -> None:
    output = plugin(folder, "trace", "--all-nodes", "-o=json", "--fail", "--pod", "shop/cart", "-w", folder / "kept", status=1)
    assert output == report(NODE1, NODE2, "-o", "json", "--pod", "shop/cart") and b"lost-between-nodes" in output
    assert (folder / "kept/node2.dnstrace.gz").read_bytes() == NODE2.read_bytes()
    calls = (folder / "log").read_text().splitlines()
    assert [" --pod " in each for each in calls if " exec " in each] == [False, False, True] and " delete " in calls[-1], calls


def test_plugin_hands_on_the_names_that_it_may_list(folder: Path) -> None:
    plugin(folder, "trace", "--all-nodes", "--no-cluster-names")
    assert " -A " not in (folder / "log").read_text()
    plugin(folder, "trace", "--all-nodes")
    assert (folder / "log").read_text().count(' got {"kind":"Pod"') == 2
    plugin(folder, "check", "--all-nodes", "--cluster-file", "specs.json", status=2)


def test_plugin_merges_checks(folder: Path) -> None:
    suites = ElementTree.fromstring(plugin(folder, "check", "--all-nodes", "-o", "junit"))
    assert [each.get("hostname") for each in suites] == ["node1", "node2"]
    # It is no error that one of the nodes lacks the pod.
    plugin(folder, "check", "--all-nodes", "--pod", "shop/cart")


def test_plugin_takes_values_as_dnstrace_does(folder: Path) -> None:
    assert plugin(folder, "trace", "--all-nodes", "-o", "JSON", "--duration", "1h30m") == report(NODE1, NODE2, "-o", "json")
    assert "activeDeadlineSeconds: 5820\n" in (folder / "log").read_text()
    for bad in ("1 fortnight", "1m30"):
        plugin(folder, "trace", "--all-nodes", "--duration", bad, status=2)


def test_plugin_keeps_the_recordings_if_their_report_is_refused(folder: Path) -> None:
    plugin(folder, "trace", "--all-nodes", "--ignore", "firewal-rule", status=2)
    assert [each.read_bytes() for each in sorted(folder.glob("*/*.dnstrace.gz"))] == [NODE1.read_bytes(), NODE2.read_bytes()]


def test_plugin_reports_the_incidents_of_all_nodes(folder: Path) -> None:
    since = ("--since", "2026-12-25")
    for form in ("text", "json", "html"):
        assert plugin(folder, "incidents", "-o", form, *since) == report(NODE1, NODE2, "-o", form, *since), form
    assert 'image: "example.test/dnstrace:1"' in (folder / "log").read_text()
    plugin(folder, "incidents", "--fail", *since, status=1)
    plugin(folder, "incidents", "--since", "last night", status=2)
    plugin(folder, "incidents", "--standby", status=2)


def test_plugin_names_the_nodes_that_did_not_answer(folder: Path) -> None:
    output = plugin(folder, "incidents", "-o", "json", "--since", "2026-12-25", "--start-timeout", "3s", status=3,
                    silent_nodes="absent down hung")
    summary = records_in(output)[-1]
    assert [each.split(":")[0] for each in summary["blind_spots"][-3:]] == ["node absent", "node down", "node hung"], summary
    assert summary["inconclusive"] and summary["incidents"], summary
