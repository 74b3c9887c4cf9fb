"""Failures are grouped by their culprit, root first."""

import json
import time

from ..calico import felix
from ..cluster import CLIENT, DNS2, LOCAL_SERVICE, SERVICE, WEB, Layout
from ..expect import answered, check_record, failed, has
from ..faults import iptables, nft, route
from ..scenario import Lab, Setup, scripted
from ..servers import NAME, OUTSIDE_NAME, UPSTREAM
from ..system import STATE, netns_path, run, wait_for
from ..tracer import METRICS_ADDRESS, Record, scrape_metrics
from ..traffic import in_turn, query, tcp_queries
from .check import PODS, check, run_check

AUDIT = iptables("node1", f'-A FORWARD -d {DNS2.address} -m comment --comment "audit 4471" -j DROP')


def gist(incidents: list[Record]) -> list[tuple[str, int, str]]:
    return [(each["cause"], each["exchanges"], each["state"]) for each in incidents]


@scripted("one rule that drops UDP and TCP from two pods, directly and through the Service, is one incident, which ends",
          core=True, verdicts=True)
def incident_of_one_rule(lab: Lab) -> None:
    recording = STATE / "incident.gz"
    everything = in_turn(*(query(pod.name, server) for pod in (CLIENT, WEB) for server in (SERVICE, DNS2.address)),
                         tcp_queries([NAME], patience=0.3))
    with PODS(), lab.trace("-w", str(recording), "--failures-only", "--metrics", METRICS_ADDRESS) as tracer:
        lab.observe(query(), [answered(dns__answers=[{"name": NAME, "type": "A", "ttl": 0, "data": "10.96.7.7"}])], True, tracer)
        with AUDIT():
            failures = lab.observe(everything, [failed("dropped", "firewall-rule")] * 5, False, tracer)
            check_record(tracer.incident_of(failures), {"state": "open", "evidence__comment": "audit 4471"})
            lab.narrate("Another backend's answer says nothing about that rule.")
            lab.observe(query(server=LOCAL_SERVICE), [answered()], True, tracer)
            wait_for(lambda: 'dnstrace_open_incidents{cause="firewall-rule"} 1' in scrape_metrics(), "the gauge", pause=0.2)
            mended = time.time()
        removal = tracer.record(mended, type="node-change", object="ruleset")
        lab.observe(query(), [answered()], True, tracer)
        wait_for(lambda: tracer.incident_of(failures)["state"] == "resolved", "the incident to end")
        wait_for(lambda: 'dnstrace_open_incidents{cause="firewall-rule"} 0' in scrape_metrics(), "the gauge", pause=0.2)
        assert 'dnstrace_incidents_total{cause="firewall-rule"} 1' in scrape_metrics()
        [incident] = tracer.summary()["incidents"]
    check_record(incident, {"exchanges": 5, "state": "resolved", "ended_by": "answered", "after": [removal["id"]]})
    assert [each["pod"] for each in incident["clients"]] == ["shop/cart", "default/web"], incident

    [again] = json.loads(run(None, f"{lab.binary} report {recording} -o json").splitlines()[-1])["incidents"]
    assert {**again, "first": 0, "last": 0, "ended": 0} == {**incident, "first": 0, "last": 0, "ended": 0}, (again, incident)
    for form in ("text", "html", "junit"):
        assert "after ruleset changed" in run(None, f"{lab.binary} report {recording} -o {form}").split("ended ")[2], form


@scripted("a blackhole route that makes a forwarder fail is its clients' incident too, and a second culprit is another",
          verdicts=True)
def incident_behind_a_forwarder(lab: Lab) -> None:
    outside = query(server=LOCAL_SERVICE, name=OUTSIDE_NAME, patience=0.3)
    rules = nft("node1", "ip audit", f"""chain gate {{ type filter hook forward priority 0
                                         ip daddr {DNS2.address} udp dport 53 drop
                                         ip daddr {DNS2.address} tcp dport 53 drop; }}""")
    with PODS(), lab.trace("--pod", "shop/cart") as tracer:
        lab.observe(outside, [answered()], True, tracer)
        with route("node1", f"blackhole {UPSTREAM}")():
            lab.observe(in_turn(outside, outside), [failed("unanswered", "server-silent")] * 2, False, tracer)
        with rules():
            lab.observe(in_turn(query(), tcp_queries([NAME], patience=0.3)), [failed("dropped", "firewall-rule")] * 2, False,
                        tracer)
        incidents = tracer.summary()["incidents"]
    assert gist(incidents) == [("blackhole-route", 2, "open"), *[("firewall-rule", 1, "open")] * 2], incidents
    check_record(incidents[0], {"symptoms": {"server-silent": 2}, "evidence__prefix": has(UPSTREAM)})


@scripted("check gives one fault in one screen, with what works")
def check_in_one_screen(lab: Lab) -> None:
    rule = iptables("node1", f'-A FORWARD -d {DNS2.address} -p udp -m comment --comment "audit 4471" -j DROP')
    with PODS(), rule():
        started = time.monotonic()
        text = run_check(lab, status=1)
        seconds = time.monotonic() - started
    # The linters may share the emulator's CPUs, so the limit is not the ten seconds of an idle machine.
    assert seconds < 20, seconds
    wait_for(lambda: not run(None, f"pgrep -f '^{lab.binary} check'", check=False), "the hooks to go")
    lines, words = text.splitlines(), " ".join(text.split())
    assert len(lines) <= 24 and max(map(len, lines)) <= 100 and "\x1b" not in text, text
    assert lines[0].endswith("8 of 18 checks failed, for one reason.") and lines[2] == "firewall-rule (observed)", text
    assert "audit 4471" in words and "works over TCP; probes of kube-system/coredns" in words, text
    assert f"shop/cart: UDP, directly and through {SERVICE}" in words and "-> x filter/FORWARD" in words, text
    lab.narrate(text)


@scripted("a job proves that its policy drops, and fails when it does not", stress=True)
def expected_failure(lab: Lab) -> None:
    options = ("--pod", "shop/cart", "--timeout", "1s", "--expect", "network-policy:shop")
    with PODS():
        assert check(lab, *options, status=1).summary["expected"] == [
            {"cause": "network-policy", "namespace": "shop", "count": 0}]
        for fault, status in ((felix(egress=CLIENT), 0), (felix(egress=WEB), 1)):
            with fault(), lab.trace("--fail", *options) as tracer:
                query(patience=0.3)()
                tracer.exchanges(1, 0)
                assert tracer.stop() == status


@scripted("a plugin's GoogleTest traces, checks and reads a recording through the library", Setup(Layout(overlay="vxlan"), None))
def library_in_a_test(lab: Lab) -> None:
    with felix(egress=WEB)(), PODS():
        output = run("node1", f"build/example/plugin_test {CLIENT.name} {netns_path(WEB.name)}")
    assert "[  PASSED  ] 2 tests" in output, output
