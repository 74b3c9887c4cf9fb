"""Services in each of kube-proxy's modes."""

import os
import time
from functools import partial

from .. import kube_proxy
from ..cluster import DNS1, DNS2, MASQUERADE, SERVICE, nat_rules, restore_node1_nat
from ..expect import answered, check, failed, has
from ..faults import change, commands, dnsmasq_dead, iptables, together
from ..kube_proxy import MODES, SERVICE_NAME, endpoints, running
from ..scenario import Lab, Setup, broken, scripted, seen_from
from ..servers import NAME, OUTSIDE_NAME
from ..system import STATE, fork, join, run
from ..traffic import identifiers, query, tcp_queries

NODE1 = seen_from("node1")
NO_RULES = change(lambda: run("node1", "iptables-nft-restore", nat_rules({}, MASQUERADE)), restore_node1_nat)
FLUSH_CONNTRACK = commands("node1", "conntrack -F", "true")


def in_mode(mode: str, lab: Lab) -> None:
    name = None if mode == "ipvs" else SERVICE_NAME
    family = {"legacy": "iptables", "nftables-inline": "nftables"}.get(mode, mode)
    rule = {} if mode == "ipvs" else {"evidence__rule__verdict": "dnat", "evidence__rule__chain": has(
        {"nftables": "endpoint-", "nftables-inline": "service-"}.get(mode, "KUBE-SEP-"))}
    with running(mode, [DNS2.address])():
        lab.narrate("First the healthy control, about which dnstrace says nothing.")
        for traffic in (query(), tcp_queries([NAME])):
            lab.observe(traffic, [answered(backend__address=DNS2.address) | ({"target__service": name} if name else {})], True)
        lab.narrate("The backend dies.")
        with dnsmasq_dead("dns2")():
            lab.observe(query(), [failed("dropped", "no-listener", target__service=name, evidence__service__mode=family,
                                         evidence__service__backends=[f"{DNS2.address}:53"], **rule)], False)
            record, = lab.observe(query("node1"), [failed("dropped", "no-listener", **rule)], False)
            assert any(each["kind"] == "rule" for each in record["evidence"]) == bool(rule), record["evidence"]
        lab.narrate("kube-proxy removes it, and the Service is empty.")
        kube_proxy.sync(mode, [])
        for traffic in (query(), query("node1"), tcp_queries([NAME])):
            lab.observe(traffic, [failed("dropped", "no-endpoints", target__service=name, evidence__service__mode=family,
                                         explanation=has(name or SERVICE))], False)


for each in MODES:
    scripted(f"a Service in kube-proxy's {each} mode is healthy, loses its server, and then its endpoint", Setup(),
             core=each in ("iptables", "nftables", "ipvs"), name=f"no-endpoints-{each}")(partial(in_mode, each))

broken("no-service-rule", "kube-proxy wrote no rules", NO_RULES, query(), setup=NODE1, core=True,
       expect=failed("left-node", "no-service-rule", backend__address=SERVICE, explanation=has("no other DNS Service")))

broken("no-service-rule-untracked", "a NOTRACK rule keeps queries from NAT", setup=NODE1, traffic=query(),
       fault=iptables("node1", "-A PREROUTING -p udp --dport 53 -j CT --notrack", table="raw"),
       expect=failed("left-node", "no-service-rule", fix=has("NOTRACK")))


@scripted("the kubelet gives pods an address that is no Service's", NODE1)
def no_service_rule_wrong_address(lab: Lab) -> None:
    with running("iptables", [DNS2.address])():
        lab.observe(query(), [answered()], True)
        lab.observe(query(server="10.100.0.10"),
                    [failed("left-node", "no-service-rule", explanation=has(f"{SERVICE} ({SERVICE_NAME})"))], False)
        lab.observe(query(server="10.96.0.77", name=OUTSIDE_NAME), [failed("left-node", "no-service-rule")], False)
        lab.observe(query(server="10.100.0.53", name=OUTSIDE_NAME), [failed("left-node", "lost-outside")], False)


for number, each in enumerate(("iptables", "legacy", "nftables")):
    broken(f"stale-conntrack-{each}",
           "the Service has a new backend, and a client that keeps its port still goes to the dead one",
           given=together(FLUSH_CONNTRACK, running(each, [DNS2.address])),
           fault=together(endpoints(each, [DNS1.address]), dnsmasq_dead("dns2")),
           traffic=query(source_port=20000 + number), core=each == "iptables",
           expect=failed("dropped", "stale-conntrack", evidence__entry="old", evidence__translated_to=f"{DNS2.address}:53",
                         evidence__service__backends=[f"{DNS1.address}:53"]))


@scripted("a flow that began before its Service's rule stays untranslated", NODE1)
def stale_conntrack_untranslated(lab: Lab) -> None:
    same_port = query(source_port=21000)
    with FLUSH_CONNTRACK():
        with NO_RULES():
            lab.observe(same_port, [failed("left-node", "no-service-rule")], False)
        lab.observe(query(), [answered()], True)
        lab.observe(same_port, [failed("left-node", "stale-conntrack", evidence__translated_to=None)], False)


@scripted("an IPVS flow outlives its server, which is first drained and then deleted", Setup(), core=True)
def stale_ipvs(lab: Lab) -> None:
    same_port = query(source_port=22000 + next(identifiers) % 1000)
    server = f"-u {SERVICE}:53 -r {DNS2.address}:53"
    stale = failed("dropped", "stale-ipvs", evidence__server=f"{DNS2.address}:53", explanation=has(DNS1.address))
    with running("ipvs", [DNS2.address])():
        lab.observe(same_port, [answered()], True)
        run("node1", "ipvsadm -R", f"-a -u {SERVICE}:53 -r {DNS1.address}:53 -m\n-e {server} -m -w 0\n")
        lab.observe(same_port, [answered(backend__address=DNS2.address)], True)
        with dnsmasq_dead("dns2")():
            lab.observe(same_port, [stale], False)
        run("node1", f"ipvsadm -d {server}")
        lab.observe(same_port, [stale], False)
        lab.observe(query(), [answered(backend__address=DNS1.address)], True)


@scripted("verdicts stay right while kube-proxy rewrites its rules without pause", Setup())
def rules_rewritten(lab: Lab) -> None:
    stop, rules = STATE / "stop", kube_proxy.iptables_rules([])

    def rewrite() -> None:
        # As kube-proxy does it: the chain is emptied and refilled in one transaction, and every handle changes.
        refill = "\n".join(line for line in rules[rules.index("*filter"):].splitlines() if "--ctstate" not in line) + "\n"
        while not stop.exists():
            run("node1", "iptables-nft-restore --noflush", refill * 50)

    with running("iptables", [])():
        rewriter, since = fork("rewriter", None, rewrite), time.time()
        try:
            lab.tracer.record(since + 0.5, type="node-change", object="ruleset")
            for _ in range(20):
                assert not query()()
                time.sleep(0.05)
            records = lab.expect(since, [failed("dropped", "no-endpoints", evidence__chain="KUBE-SERVICES",
                                                evidence__comment=f"{SERVICE_NAME}:dns has no endpoints")] * 20)
        finally:
            stop.touch()
            join(rewriter)
            os.unlink(stop)
    assert len({each["evidence"][0]["handle"] for each in records}) > 1, "the rules were not rewritten meanwhile"


@scripted("with 10,000 Services the rule, the name and the backends are still found", stress=True)
def ten_thousand_services(lab: Lab) -> None:
    with running("iptables", [DNS2.address])():
        run("node1", "iptables-nft-restore", kube_proxy.iptables_rules([DNS2.address], others=10000))
        assert query(patience=20)()
        with lab.trace() as tracer, iptables("node2", "-A FORWARD -j DROP")():
            expected = failed("dropped", "firewall-rule", target__service=SERVICE_NAME,
                              evidence__service__backends=[f"{DNS2.address}:53"],
                              evidence__rule__chain="KUBE-SEP-" + kube_proxy.digest(f"{SERVICE_NAME}:dnsudp{DNS2.address}:53"))
            for attempt, limit in (("first", 30), ("next", 3)):
                since = time.time()
                assert not query(patience=0.1)()
                check(tracer.exchanges(1, since, limit), [expected])
                print(f"        the {attempt} verdict took {time.time() - since:.1f} s", flush=True)
