"""--standby counts every query, and misses no lone failure."""

import socket
import time
from contextlib import ExitStack

from .. import messages
from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE, SERVICE, SERVICE6, Layout
from ..expect import PRESENT, Expectation, answered, between, check, check_record, drop_reason, failed, has, netns
from ..faults import (Fault, behaves, dnsmasq_dead, dnsmasq_frozen, iptables, mirroring, nft, route, tc_filter, together,
                      without_route)
from ..scenario import TIMEOUT_SECONDS, Lab, Setup, scripted
from ..servers import NAME, OUTSIDE_NAME, UPSTREAM
from ..system import STATE, inside, netns_path, on_first_cpu, wait_for
from ..tracer import METRICS_ADDRESS, scrape_metrics, start_of
from ..traffic import Traffic, getaddrinfo, impatient, in_turn, open_socket, probe, query, tcp_queries
from ..waking import of_type
from .client_habits import DELAYED
from .load import PATIENT, dnsperf

NODE1, NODE2 = (("--node-netns", netns_path(name)) for name in ("node1", "node2"))
DROP = iptables("node1", "-A FORWARD -p udp --dport 53 -j DROP")
CUT = nft("router", "bridge cut", "chain cut { type filter hook forward priority 0; ether type ip drop; }")


@scripted("on standby, healthy queries and probes of every kind are counted at both nodes, and wake nothing", core=True)
def standby_healthy(lab: Lab) -> None:
    with lab.standby(*NODE1, "--metrics", METRICS_ADDRESS) as near, lab.standby(*NODE2) as far:
        for _ in range(5):
            assert in_turn(query(), query(server=SERVICE6), query(server=LOCAL_SERVICE), query(name="nobody.cluster.local"),
                           query(server=UPSTREAM, name=OUTSIDE_NAME), getaddrinfo(), tcp_queries([NAME]), probe())()
        wait_for(lambda: 'dnstrace_answers_total{rcode="NXDOMAIN"} 5\n' in scrape_metrics(), "the metrics")
        time.sleep(2.5)
        assert "dnstrace_standing_by 1\n" in scrape_metrics()
        own, other = near.summary(), far.summary()
    assert not near.unclaimed and not far.unclaimed, (near.unclaimed, far.unclaimed)
    check_record(own, {"outcomes": {"answered": 45}, "rcodes": {"NOERROR": 35, "NXDOMAIN": 5}, "inconclusive": False,
                       "backends__address": DNS1.address, "backends__exchanges": 5, "backends__p50_us": between(10, 500000),
                       "blind_spots": has("on standby, the way between the sockets")})
    check_record(other, {"outcomes": {"answered": 30}, "rcodes": {"NOERROR": 25, "NXDOMAIN": 5}})


@scripted("on standby, a query with IP options is counted at its client", core=True)
def standby_ip_options(lab: Lab) -> None:
    padding, router_alert, record_route = b"\1" * 4, b"\x94\4\0\0", b"\7\7\4" + bytes(4)
    forms = (padding, bytes(4), router_alert, record_route + b"\1", b"\1" + record_route)
    with lab.standby(*NODE1) as tracer:
        for options in forms:
            with open_socket("client", SERVICE, socket.SOCK_DGRAM, 5) as client:
                client.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, options)
                client.sendto(messages.question(NAME, 7), (SERVICE, 53))
                client.recv(4096)
        check_record(tracer.summary(), {"outcomes": {"answered": len(forms)}})


@scripted("on standby, 100,000 queries from dnsperf give exact totals and no finding", stress=True)
def standby_exact_totals(lab: Lab) -> None:
    with lab.standby(*PATIENT) as tracer:
        assert dnsperf(100_000) == (100_000, 0)
        summary = tracer.summary()
    check_record(summary, {"outcomes": {"answered": 100_000}, "failed": 0, "lost_events": 0, "backends__exchanges": 100_000})
    assert sum(summary["rcodes"].values()) == 100_000, summary


@scripted("on standby, a client that asks three servers with one id and hangs up at the first answer wakes nothing", core=True)
def standby_several_servers(lab: Lab) -> None:
    with lab.standby(*NODE1) as tracer, behaves("upstream", "unhurried")(), DELAYED():
        with open_socket("client", SERVICE, socket.SOCK_DGRAM, 5) as client:
            for server in (UPSTREAM, SERVICE, LOCAL_SERVICE):
                client.sendto(messages.question(NAME, 7), (server, 53))
            client.recv(4096)
        time.sleep(2.5)
        summary = tracer.summary()
    assert not tracer.unclaimed and summary["outcomes"]["abandoned"], (summary, tracer.unclaimed)
    check_record(summary, {"exchanges": 3, "failed": 0})


@scripted("on standby, tries from one socket with one id all get the rule that the later ones show", core=True)
def standby_same_id(lab: Lab) -> None:
    with lab.standby(*NODE1) as tracer, DROP(), open_socket("client", SERVICE, socket.SOCK_DGRAM, 5) as client:
        since = time.time()
        for _ in range(4):
            client.sendto(messages.question(NAME, 7), (SERVICE, 53))
            tracer.record(since, type="standby", state="awake")
            time.sleep(0.2)
        records = lab.expect(since, [failed("dropped", "firewall-rule", confidence="inferred", standby=True),
                                     *[failed("dropped", "firewall-rule", confidence="observed")] * 3], tracer)
        tracer.incident_of(records)


@scripted("on standby, a dropped query is not taken for an earlier one that had its id and its buffer", core=True)
def standby_same_buffer(lab: Lab) -> None:
    own = ("127.0.0.1", 53)
    with lab.standby(*NODE1) as tracer, DROP(), on_first_cpu(), ExitStack() as sockets:
        server, first, waiting, dropped = (sockets.enter_context(open_socket("client", SERVICE, socket.SOCK_DGRAM, 5))
                                           for _ in range(4))
        server.bind(own)
        since = time.time()
        # Each packet is read before the next is sent, so all get one buffer. The last takes the first's place in the table.
        first.sendto(messages.question(NAME, 7), own)
        question, sender = server.recvfrom(4096)
        waiting.sendto(question, own)
        _, second_sender = server.recvfrom(4096)
        server.sendto(messages.empty_answer(question), sender)
        first.recv(4096)
        dropped.sendto(question, (SERVICE, 53))
        server.sendto(messages.empty_answer(question), second_sender)
        waiting.recv(4096)
        check(tracer.exchanges(1, since, 20), [{"outcome": "dropped", "target__address": SERVICE}])
        check_record(tracer.summary(), {"outcomes": {"answered": 2, "dropped": 1}})


@scripted("on standby, a dropped answer is not taken for an earlier one that had its id and its buffer", core=True)
def standby_same_reply_buffer(lab: Lab) -> None:
    own = ("127.0.0.1", 53)
    question = messages.question(NAME, 7)
    with lab.standby(*NODE1) as tracer, on_first_cpu(), ExitStack() as sockets:
        server, first, second, full, filler = (sockets.enter_context(open_socket("client", SERVICE, socket.SOCK_DGRAM, 5))
                                               for _ in range(5))
        server.bind(own)
        full.bind(("127.0.0.1", 0))
        full.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        for _ in range(20):
            filler.sendto(question, full.getsockname())
        since = time.time()
        # The kernel counts all but the first answer itself. The last query takes an earlier place than the one before it.
        for clients in ([first], [first, second], [full]):
            senders = []
            for client in clients:
                client.sendto(question, own)
                senders.append(server.recvfrom(4096)[1])
            for client, sender in zip(clients, senders):
                server.sendto(messages.empty_answer(question), sender)
                if client is not full:
                    client.recv(4096)
        check(tracer.exchanges(1, since, 20), [{"outcome": "dropped", "client__port": full.getsockname()[1]}])
        check_record(tracer.summary(), {"outcomes": {"answered": 3, "dropped": 1}})


@scripted("queries that do not fit the kernel's table, since they share one id, are counted all the same")
def standby_table_full(lab: Lab) -> None:
    with lab.standby(*PATIENT) as tracer, behaves("upstream", "unhurried")():
        clients = [open_socket("client", UPSTREAM, socket.SOCK_DGRAM, 20) for _ in range(12)]
        for client in clients:
            client.sendto(messages.question(OUTSIDE_NAME, 7), (UPSTREAM, 53))
        for client in clients:
            with client:
                client.recv(4096)
        check_record(tracer.summary(), {"outcomes": {"answered": 12}, "failed": 0})


@scripted("on standby, a dropped query is not blamed on a rule that came after it was mended", core=True)
def standby_later_rule(lab: Lab) -> None:
    with lab.standby(*NODE1) as tracer:
        since = time.time()
        with DROP():
            assert not query(patience=0.5)()
            tracer.record(since, type="standby", state="awake")
            removed = time.time()
        tracer.record(removed, type="node-change", object="ruleset")
        assert query()()
        with iptables("node1", "-A FORWARD -p udp -m comment --comment later -j DROP")():
            assert not query(patience=0.5)()
            records = sorted(tracer.exchanges(2, since, 20), key=start_of)
    check(records, [failed("dropped", "kernel-drop"), failed("dropped", "firewall-rule", evidence__comment="later")])


def lone(name: str, about: str, fault: Fault, traffic: Traffic, expected: Expectation, view: tuple[str, ...] = NODE1,
         core: bool = False, layout: Layout = Layout()) -> None:
    @scripted(f"on standby, {about}, once, and gets what its evidence supports", Setup(layout, None), name=f"standby-lone-{name}",
              core=core, verdicts=True, stress=not core and name not in ("visitors-answer", "slow", "bridge-port"))
    def run_it(lab: Lab) -> None:
        with lab.standby(*view) as tracer:
            assert traffic() and traffic()
            since = time.time()
            with fault(), impatient(False):
                traffic()
                time.sleep(2.2)
            check(tracer.exchanges(1, since, 20), [expected])
            lab.causes.add(str(expected["cause"]))
            tracer.record(since, type="standby", state="awake")
            check_record(tracer.summary(), {"exchanges": 3, "failed": 1})


lone("drop", "a rule drops a query", DROP, query(), core=True,
     expected=failed("dropped", "kernel-drop", standby=True, where__reason=drop_reason("NETFILTER_DROP"), dns__name=NAME,
                     explanation=has("standby does not see rules"), client__netns=netns("client"), client__process=PRESENT,
                     target__address=SERVICE, backend__address=DNS2.address))
lone("lost", "a query is lost beyond the node", CUT, query(), core=True,
     expected=failed("lost", "no-answer", standby=True, target__address=SERVICE, dns__name=NAME))
lone("answer-dropped", "a rule drops a masqueraded answer",
     nft("node1", "ip early", "chain in { type filter hook prerouting priority -300; udp sport 53 drop; }"),
     query(server=UPSTREAM, name=OUTSIDE_NAME),
     failed("dropped", "kernel-drop", where__leg="reply", client__address=CLIENT.address))
lone("bridge-port", "a tc filter drops a query as it comes to a bridge's port",
     tc_filter("ingress", "protocol ip u32 match ip dport 53 0xffff action drop", CLIENT.veth), query(),
     failed("dropped", "kernel-drop", where__device=CLIENT.veth), layout=Layout(pods="bridged"))
lone("mirrored", "a query is lost outside after its mirror's copy was dropped", together(mirroring("node1"), CUT), query(),
     failed("dropped", "kernel-drop", confidence="inferred", explanation=has("another copy")))
lone("mirrored-drop", "a rule drops an answer after its mirror's copy was dropped",
     together(mirroring("node1"), iptables("node1", "-A FORWARD -p udp --sport 53 -j DROP")), query(),
     failed("dropped", "kernel-drop", confidence="observed", where__leg="reply", explanation=has("netfilter")))
lone("not-sent", "a send fails", without_route("client", "default via 169.254.1.1"), query(), failed("not-sent", "no-route"))
lone("no-route", "a route refuses a query", route("node1", f"blackhole {DNS2.address}"), query(),
     failed("dropped", "kernel-drop", explanation=has("routing refused it"), confirm=has(f"ip route get {DNS2.address}")))
lone("silent", "a server on the node stays silent", dnsmasq_frozen(DNS1.name), query(server=LOCAL_SERVICE),
     failed("unanswered", "server-silent", backend__address=DNS1.address))
lone("no-way-back", "a server on the node cannot send its answer", route(DNS1.name, f"unreachable {CLIENT.address}"),
     query(server=LOCAL_SERVICE), failed("unanswered", "kernel-drop", explanation=has("EHOSTUNREACH")))
lone("error", "a server answers SERVFAIL", behaves("upstream", "servfail"), query(server=UPSTREAM, name=OUTSIDE_NAME),
     failed("answered", "server-error", dns__rcode="SERVFAIL"))
lone("slow", "an answer is slow", behaves("upstream", "slow"), query(server=UPSTREAM, name=OUTSIDE_NAME, patience=3),
     failed("answered", "slow-answer", latency_us=between(1.2e6, 2e6)))
lone("probe", "a probe gets an error", behaves("web", "503"), probe(), failed("answered", "server-error", probe__status=503))
lone("visitor", "another node's query finds no server", dnsmasq_dead(DNS2.name), query(), view=NODE2,
     expected=failed("dropped", "no-listener", client__netns=None, client__address=CLIENT.address))
lone("visitors-answer", "the answer to another node's query is dropped", route("node2", f"blackhole {CLIENT.address}"), query(),
     view=NODE2, expected=failed("dropped", "kernel-drop", where__leg="reply"))
lone("visitors-syn", "another node's SYN is dropped", iptables("node2", "-A FORWARD -p tcp --dport 53 -j DROP"),
     tcp_queries([NAME], patience=0.5), view=NODE2, expected=failed("dropped", "kernel-drop", dns__transport="tcp"))


@scripted("on standby, the drop of a mirror's copy of another node's query or its answer is no finding")
def standby_visitor_mirrored(lab: Lab) -> None:
    for traffic in (query(), tcp_queries([NAME])):
        with mirroring("node2")(), lab.standby(*NODE2) as tracer:
            assert traffic()
            time.sleep(TIMEOUT_SECONDS + 0.3)
            check_record(tracer.summary(), {"failed": 0, "exchanges": between(1, 2)})


@scripted("on standby, a drop of another node's query while a sniffer holds a copy wakes it, and the retry gets the rule")
def standby_visitor_sniffed(lab: Lab) -> None:
    rule = iptables("node2", "-A PREROUTING -p udp --dport 53 -j DROP", table="raw")
    with inside("node2"):
        sniffer = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
    with sniffer, lab.standby(*NODE2) as tracer, rule():
        since = time.time()
        assert not query(patience=0.5)()
        tracer.record(since, type="standby", state="awake")
        assert not query(patience=0.5)()
        check(tracer.exchanges(1, since, 20), [failed("dropped", "firewall-rule", confidence="observed")])
        time.sleep(TIMEOUT_SECONDS)
        check_record(tracer.summary(), {"outcomes": {"unknown": 1, "dropped": 1}})


@scripted("a path between two nodes on standby is cut, and their recordings give one incident there")
def standby_two_nodes(lab: Lab) -> None:
    files = [STATE / f"standby{number}.gz" for number in (1, 2)]
    with lab.standby(*NODE1, "-w", str(files[0])) as near, lab.standby(*NODE2, "-w", str(files[1])) as far:
        assert query()() and query()()
        since = time.time()
        with CUT():
            assert not query(patience=5)() and not query()()
        near.exchanges(2, since)
        assert query()()
        near.record(since, type="incident", state="resolved")
        near.stop(), far.stop()
    assert not of_type(far, "standby"), far.unclaimed
    summary = lab.report(*files)[-1]
    check_record(summary, {"exchanges": 5, "failed": 2})
    [incident] = summary["incidents"]
    check_record(incident, {"cause": "lost-between-nodes", "state": "resolved", "exchanges": 2, "evidence__leg": None,
                            "explanation": has("on standby, neither dropped it")})


@scripted("a lone failure at another node is one exchange in the joined report, though both nodes stood by")
def standby_two_nodes_lone(lab: Lab) -> None:
    files = [STATE / f"lone{number}.gz" for number in (1, 2)]
    for fault, traffic, expected in (
            (iptables("node2", "-A FORWARD -j DROP"), query(), failed("dropped", "kernel-drop")),
            (iptables("node2", "-A FORWARD -j DROP"), tcp_queries([NAME], patience=0.5), failed("dropped", "kernel-drop")),
            (dnsmasq_frozen(DNS2.name), query(server=SERVICE6), failed("unanswered", "server-silent"))):
        with lab.standby(*NODE1, "--node-name", "near", "-w", str(files[0])) as near, \
                lab.standby(*NODE2, "--node-name", "far", "-w", str(files[1])) as far:
            assert traffic()
            with fault():
                assert not traffic()
                time.sleep(TIMEOUT_SECONDS + 0.5)
                near.stop(), far.stop()
        *records, summary = lab.report(*files)
        check([each for each in records if each["type"] == "exchange"], [{**expected, "node": "near", "where__node": "far"}])
        check_record(summary, {"exchanges": 2, "failed": 1})


@scripted("with --all, standby lists each query, as its sockets saw it")
def standby_all(lab: Lab) -> None:
    with lab.standby("--all") as tracer:
        [record] = lab.observe(query(), [answered(standby=True, backend__address=DNS2.address)], True, tracer)
    assert [each["step"] for each in record["hops"]] == ["send", "deliver"] * 2, record
