"""HTML in Chromium, pcapng in tshark, JUnit in an XML parser, and the alert rules in promtool."""

import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from ..functions import run
from .samples import BINARY, KILLED, NODE1, NODE2, WHOLE, records_in, report

HOSTILE = "<img src=x onerror=alert(1)> '\\x1b[2J &amp;"


class Page(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.tags: list[tuple[str, dict[str, str | None]]] = []
        self.text = ""
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data: str) -> None:
        self.text += data


def in_chromium(folder: Path, url: str, *options: str) -> str:
    """With every host name refused, so that a request could not leave."""
    return run("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-proxy-server",
               "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile", *options, url).decode()


def test_html(folder: Path) -> None:
    path = folder / "incident.html"
    report(NODE1, NODE2, "--all", "-o", "html", "--output-file", path)
    page = Page(in_chromium(folder, path.as_uri() + "#filter=LOST-between+tcp", "--dump-dom"))
    assert re.findall("Incidents|Timeline|Backends|Exchanges", page.text)[:4] == [
        "Incidents", "Timeline", "Backends", "Exchanges"]
    assert HOSTILE in page.text and "node2 answered" in page.text, page.text
    assert [tag for tag, _ in page.tags].count("script") == 1 and not any({"src", "href"} & set(each) for _, each in page.tags)
    assert not re.search(r"url\(|@import|https?:", path.read_text())
    assert ("li", {"class": "lost"}) in page.tags and ("div", {"class": "place lost"}) in page.tags
    assert "2 of 10" in page.text and sum("hidden" in each for tag, each in page.tags if tag == "tr") == 8, page.text
    in_chromium(folder, path.as_uri(), "--window-size=1280,3600", f"--screenshot={folder}/page.png")
    shutil.copy(folder / "page.png", "build/report.png")


def test_pcapng(folder: Path) -> None:
    path = folder / "incident.pcapng"
    report(NODE1, NODE2, "-o", "pcapng", "--output-file", path)

    def packets(condition: str, *fields: str) -> list[list[str]]:
        text = run("tshark", "-n", "-r", path, "-o", "ip.check_checksum:true", "-Y", condition, "-T", "fields",
                   *(f"-e{each}" for each in fields))
        return [line.split("\t") for line in text.decode().splitlines()]
    exchanges = [each for each in records_in(report(NODE1, NODE2, "-o", "json", "--all", "--hops")) if each["type"] == "exchange"]
    at_devices = [hop for each in exchanges for hop in each["hops"] if hop["step"] in ("receive", "transmit", "drop")]
    assert len(packets("frame.comment", "frame.number")) == len(at_devices)
    assert not packets('_ws.malformed or ip.checksum.status == "Bad"', "frame.number")
    dropped = packets('dns and frame.comment contains "firewall-rule"', "frame.interface_name", "ip.dst", "ip.ttl")
    assert dropped == [["pod shop/cart on node1: eth0", "10.96.0.10", "64"], ["node1: cali-client", "10.96.0.10", "64"],
                       ["node1: eth0", "10.244.2.9", "63"], ["node2: eth0", "10.244.2.9", "63"],
                       ["node2: dropped", "10.244.2.9", "62"]], dropped
    assert ["10.96.7.7"] in packets("ipv6 and dns.flags.response == 1", "dns.a")


def test_junit(folder: Path) -> None:
    [suite] = ElementTree.fromstring(report(NODE1, NODE2, "-o", "junit", "--fail", status=1))
    failures = {each.get("type"): str(each.text) for each in suite.findall("testcase/failure")}
    assert set(failures) == {"firewall-rule", "lost-between-nodes", "server-silent"}, failures
    assert HOSTILE in failures["firewall-rule"] and suite.get("tests") == str(len(suite.findall("testcase")))
    assert len({(each.get("classname"), each.get("name")) for each in suite.findall("testcase")}) == int(str(suite.get("tests")))
    [healthy] = ElementTree.fromstring(report(WHOLE, "-o", "junit", "--fail", "--ignore", "firewall-rule"))
    assert (healthy.get("failures"), healthy.get("errors"), healthy.get("skipped")) == ("0", "0", "1")
    [cut] = ElementTree.fromstring(report(KILLED, "-o", "junit", "--fail", "--ignore", "no-listener", status=4))
    assert cut.get("errors") == "1"


def test_text_cannot_drive_a_terminal(folder: Path) -> None:
    text = report(NODE1, NODE2, "--all", "--hops", "--state").decode()
    assert HOSTILE in text and "\x1b" not in text


def test_alert_rules(folder: Path) -> None:
    run("promtool", "check", "rules", "deploy/alerts.yaml")
    run("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml"))


def test_dashboard(folder: Path) -> None:
    panels = json.loads(Path("deploy/dashboard.json").read_text())["panels"]
    queries = [each["expr"].replace("$__rate_interval", "5m").replace("$node", ".*")
               for panel in panels for each in panel["targets"]]
    rules = [{"record": f"panel:{number}", "expr": each} for number, each in enumerate(queries)]
    (folder / "rules.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"SUCCESS: {len(queries)} rules".encode() in run("promtool", "check", "rules", folder / "rules.yaml")
    documented = Path("docs/metrics.md").read_text()
    for name in re.findall(r"dnstrace_\w+", " ".join(queries)):
        assert f"`{name.removesuffix('_bucket')}`" in documented, name


def test_help_is_wrapped_to_the_terminal(folder: Path) -> None:
    for words in ("explain", "explain rp-filter", "trace --help", "check --help", "report --help"):
        shown = run("script", "-qec", f"stty cols 72; TERM=xterm {BINARY} {words}", "/dev/null").decode()
        assert max(map(len, shown.splitlines())) <= 72 and shown.split() == run(BINARY, *words.split()).decode().split(), shown
