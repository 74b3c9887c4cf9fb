"""Servers that are absent, silent, slow, full or in a loop; and answers that nobody waits for."""

import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack

from ..cluster import DNS2, SERVICE6, WEB
from ..expect import PRESENT, answered, between, check, drop_reason, failed, has, netns, without_verdict
from ..faults import behaves, commands, dnsmasq_dead, dnsmasq_frozen, forwarder, iptables, serving, without_route
from ..scenario import Lab, Setup, broken, scripted
from ..servers import NAME, OUTSIDE_NAME, UPSTREAM, Dnsmasq, idle
from ..traffic import dig, in_turn, open_socket, probe, query, tcp_queries

broken("no-listener", "the DNS server has died", dnsmasq_dead("dns2"), dig(), core=True,
       expect=failed("dropped", "no-listener", where__netns=netns("dns2"), where__reason=drop_reason("NO_SOCKET"),
                     explanation=has(f"{DNS2.address}:53")))

broken("no-listener-tcp", "the same over TCP and IPv6", dnsmasq_dead("dns2"), tcp_queries([NAME], SERVICE6),
       failed("dropped", "no-listener", dns__transport="tcp", where__netns=netns("dns2"), evidence__rule__verdict="dnat",
              evidence__service__backends=[f"[{DNS2.address6}]:53"]))

broken("no-listener-wrong-port", "NAT sends queries to a port next to the server's",
       iptables("dns2", "-A PREROUTING -p udp -j REDIRECT --to-ports 54", table="nat"), query(),
       failed("dropped", "no-listener", backend__port=54, evidence__port=53, evidence__process="dnsmasq"))

broken("server-silent", "the DNS server is frozen", dnsmasq_frozen("dns2"), dig(), core=True,
       expect=failed("unanswered", "server-silent", confidence="observed", backend__process="dnsmasq",
                     where__netns=netns("dns2")))

broken("server-silent-tcp", "the server takes the connection and the query, and says nothing", behaves("upstream", "silent"),
       tcp_queries([NAME], UPSTREAM), failed("unanswered", "server-silent", dns__name=NAME, backend__process="upstream"))

broken("server-error", "the server answers SERVFAIL", behaves("upstream", "servfail"), dig(server=UPSTREAM), core=True,
       expect=failed("answered", "server-error", dns__rcode="SERVFAIL", explanation=has("SERVFAIL")))

broken("slow-answer", "the server takes more than a second", behaves("upstream", "slow"), dig(server=UPSTREAM), core=True,
       expect=failed("answered", "slow-answer", latency_us=between(1.2e6, 2e6), explanation=has("inside the server")),
       still_works=True)

broken("slow-answer-too-late", "the slow answer finds the client gone", behaves("upstream", "slow"),
       query(server=UPSTREAM, patience=0.5), failed("dropped", "slow-answer", explanation=has("had given up")))

broken("abandoned", "the answer is in good time, but the client has closed already",
       commands("node2", "tc qdisc add dev eth0 root netem delay 600ms", "tc qdisc del dev eth0 root"),
       query(patience=0.3), without_verdict("abandoned", dns__rcode="NOERROR"), core=True)


@scripted("a client's timeout is tied to the server's own unanswered query", Setup(), core=True)
def upstream_silent(lab: Lab) -> None:
    lab.observe(query(name=OUTSIDE_NAME), [answered()] * 2, True)
    with behaves("upstream", "silent")():
        client, upstream = lab.observe(query(name=OUTSIDE_NAME), [
            failed("unanswered", "server-silent", backend__process="dnsmasq", explanation=has(f"own query to {UPSTREAM}")),
            failed("unanswered", "server-silent", client__process="dnsmasq", backend__address=UPSTREAM)], False)
    assert upstream["id"] in client["caused_by"] and client["id"] not in upstream["caused_by"], (client, upstream)


@scripted("a SERVFAIL waits for the verdict on the upstream query behind it, sent or not", Setup())
def upstream_behind_servfail(lab: Lab) -> None:
    ask = query(server=WEB.address, name=OUTSIDE_NAME)
    no_ipv6 = without_route(WEB.name, "default via fe80::1 dev eth0")
    with forwarder(WEB, UPSTREAM)():
        lab.observe(ask, [answered()] * 2, True)
    for server, fault, verdict in ((UPSTREAM, behaves("upstream", "silent"), failed("unanswered", "server-silent")),
                                   ("2001:db8::53", no_ipv6, failed("not-sent", "no-route"))):
        with forwarder(WEB, server)(), fault():
            client, upstream = lab.observe(ask, [failed("answered", "server-error"), verdict], False)
        assert upstream["id"] in client["caused_by"], client


@scripted("dnsmasq forwards to its own port through 127.0.0.53", Setup())
def forwarding_loop(lab: Lab) -> None:
    server = Dnsmasq(WEB.name, upstream="127.0.0.53")
    try:
        lab.observe(query(server=WEB.address), [answered()], True)
        client, loop = lab.observe(query(server=WEB.address, name=OUTSIDE_NAME), [
            failed("unanswered", "server-silent"), failed("unanswered", "forwarding-loop", fix=has("resolvConf"))], False)
    finally:
        server.stop()
    assert loop["id"] in client["caused_by"], client


@scripted("a server that forwards over TCP, as NodeLocal DNSCache does, forwards to itself", Setup())
def forwarding_loop_over_tcp(lab: Lab) -> None:
    loop = failed("answered", "forwarding-loop", dns__transport="tcp", client__process="kube-dns")
    in_a_loop = [failed("answered", "server-error", explanation=has("forwarding-loop")), *[loop] * 5]
    # The TCP client takes any answer.
    for ask, works in ((query(server=WEB.address, name=OUTSIDE_NAME), False), (tcp_queries([OUTSIDE_NAME], WEB.address), True)):
        with forwarder(WEB, UPSTREAM, force_tcp=True)():
            lab.observe(ask, [answered(), answered(dns__transport="tcp")], True)
        with forwarder(WEB, "127.0.0.53", force_tcp=True)():
            lab.observe(ask, in_a_loop, works)


@scripted("dnsmasq's workers, one for each TCP client, forward to their own server", verdicts=True)
def forwarding_loop_of_workers(lab: Lab) -> None:
    server = Dnsmasq(WEB.name, upstream="127.0.0.53", addresses=(WEB.address, "127.0.0.53"))
    try:
        with lab.trace() as tracer:
            lab.observe(tcp_queries([NAME], WEB.address), [answered()], True, tracer)
            since = time.time()
            assert not tcp_queries([OUTSIDE_NAME], WEB.address)()
            client = tracer.record(since, type="exchange", target=WEB.address)
            check([client], [failed("unanswered", "server-silent", explanation=has("forwarding-loop"))])
            assert [each["cause"] for each in tracer.summary()["incidents"]] == ["forwarding-loop"]
    finally:
        server.stop()


@scripted("a stopped dnsmasq is the upstream of another in the same pod, which is no loop", Setup())
def upstream_in_the_same_pod(lab: Lab) -> None:
    with ExitStack() as running:
        neighbour = Dnsmasq(WEB.name, addresses=("127.0.0.53",))
        running.callback(neighbour.stop)
        running.callback(Dnsmasq(WEB.name, upstream="127.0.0.53", addresses=(WEB.address,)).stop)
        lab.observe(query(server=WEB.address, name=OUTSIDE_NAME), [answered()] * 3, True)
        neighbour.signal(signal.SIGSTOP)
        for ask in (query(server=WEB.address, name=OUTSIDE_NAME), tcp_queries([OUTSIDE_NAME], WEB.address)):
            client, upstream = lab.observe(ask, [failed("unanswered", "server-silent")] * 2, False)
            assert upstream["id"] in client["caused_by"] and "its own query" not in upstream["explanation"], (client, upstream)


@scripted("a server that does not read lets its receive buffer fill", Setup(), core=True)
def socket_full(lab: Lab) -> None:
    lab.observe(query(), [answered()], True)

    def never_read(ready: Callable[[], None]) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
            server.bind((WEB.address, 53))
            idle(ready)

    with serving("coredns", WEB.name, never_read)():
        records = lab.observe(in_turn(*[query(server=WEB.address, patience=0.01)] * 12), [{"outcome": PRESENT}] * 12, False)
        check([records[0]], [failed("unanswered", "server-silent")])
        lab.observe(query(server=WEB.address, patience=0.1),
                    [failed("dropped", "socket-full", evidence__limit=4096, evidence__process="coredns")], False)


@scripted("a server that does not accept lets its accept queue fill", Setup())
def socket_full_accept_queue(lab: Lab) -> None:
    with open_socket(WEB.name, WEB.address, socket.SOCK_STREAM, 1) as server:
        server.bind((WEB.address, 8181))
        server.listen(1)
        for _ in range(2):
            lab.observe(probe(port=8181, path=None), [answered()], True)
        lab.observe(probe(port=8181, path=None), [failed("unanswered", "socket-full", evidence__limit=1)], False)
