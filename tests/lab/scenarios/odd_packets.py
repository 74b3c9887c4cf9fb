"""Packets that are malformed, or well formed in unusual ways. The web pod's server is played by the client's process."""

import os
import socket
import struct
from collections.abc import Callable

from .. import messages
from ..cluster import CLIENT, WEB
from ..expect import Expectation, answered, check_record, failed, has
from ..faults import NOTHING, Fault, commands, ip, nft, together
from ..scenario import Lab, broken, healthy, scripted
from ..servers import NAME
from ..system import kernel_version
from ..traffic import Traffic, attempt, identifiers, open_socket, patience_of_queries, query

UDP_CORK, UDP_SEGMENT, IPV6_HOPOPTS, IPV6_DSTOPTS = 1, 103, 54, 59
PADDING_OPTION = bytes([0, 0, 1, 4, 0, 0, 0, 0])
POINTER_LOOP = b"\xc0\x0c\0\1\0\1"
DROP_AT_SERVER = nft(WEB.name, "inet odd", "chain gate { type filter hook input priority 0; udp dport 53 drop; }")
Send = Callable[[socket.socket, bytes], object]


def exchange(send: Send = socket.socket.send, address: str = WEB.address,
             answer: Callable[[bytes], bytes] = messages.empty_answer) -> Traffic:
    def work() -> None:
        with open_socket(WEB.name, address, socket.SOCK_DGRAM, patience_of_queries[-1]) as server, \
                open_socket(CLIENT.name, address, socket.SOCK_DGRAM, 2) as client:
            server.bind(("", 53))
            client.connect((address, 53))
            send(client, messages.question(NAME, next(identifiers) % 65536))
            question, sender = server.recvfrom(8192)
            server.sendto(answer(question), sender)
            client.recv(4096)
    return attempt(work)


def with_options(level: int, value: bytes, *names: int) -> Send:
    def send(client: socket.socket, question: bytes) -> None:
        for name in names:
            client.setsockopt(level, name, value)
        client.send(question)
    return send


def in_fragments(client: socket.socket, question: bytes) -> None:
    client.send(question.ljust(4000, b"\0"))


def from_pages(client: socket.socket, question: bytes) -> None:
    """Only the first bytes are in the buffer itself, and the rest is in a file's page."""
    with open(os.memfd_create("question"), "w+b", buffering=0) as file:
        file.write(question)
        client.setsockopt(socket.IPPROTO_UDP, UDP_CORK, 1)
        client.send(question[:2])
        os.sendfile(client.fileno(), file.fileno(), 2, len(question))
        client.setsockopt(socket.IPPROTO_UDP, UDP_CORK, 0)


def segmented(client: socket.socket, question: bytes) -> None:
    client.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, len(question))
    client.send(question + bytes(len(question)))


def vlan(tags: list[str], offloaded: bool) -> Fault:
    """The client's way to the web pod, and back, takes tagged devices on top of its veth."""
    faults = []
    for netns, lower, peer in ((CLIENT.name, "eth0", WEB.address), ("node1", CLIENT.veth, CLIENT.address)):
        if not offloaded:
            switch = f"ethtool -K {lower} txvlan {{0}} tx-vlan-stag-hw-insert {{0}}"
            faults.append(commands(netns, switch.format("off"), switch.format("on")))
        for number, protocol in enumerate(tags):
            faults.append(ip(netns, f"link add tag{number} link {lower} up address 02:0:0:0:0:7 type vlan proto {protocol} id 7",
                             f"link delete tag{number}"))
            lower = f"tag{number}"
        faults.append(ip(netns, f"neighbour add {peer} lladdr 02:0:0:0:0:7 dev {lower}\nroute prepend {peer} dev {lower}",
                         f"route delete {peer} dev {lower}"))
    return together(*faults)


def drop_of(name: str) -> Expectation:
    # IPv4 is reassembled in a buffer that is first seen as it is freed, which only later chains do themselves.
    if name == "fragments" and kernel_version() < (6, 7):
        return failed("dropped", "kernel-drop", dns__name=NAME, explanation=has("the rule could not be told"))
    return failed("dropped", "firewall-rule", dns__name=NAME, evidence__table="odd")


for name, about, traffic, given in (
        ("ip-options", "IPv4 options", exchange(with_options(socket.IPPROTO_IP, b"\1" * 8, socket.IP_OPTIONS)), NOTHING),
        ("ipv6-extensions", "two IPv6 extension headers",
         exchange(with_options(socket.IPPROTO_IPV6, PADDING_OPTION, IPV6_HOPOPTS, IPV6_DSTOPTS), WEB.address6), NOTHING),
        ("fragments", "three fragments", exchange(in_fragments), NOTHING),
        ("fragments-ipv6", "three IPv6 fragments", exchange(in_fragments, WEB.address6), NOTHING),
        ("non-linear", "its question in a page", exchange(from_pages), NOTHING),
        ("gso", "a second datagram in its buffer", exchange(segmented), NOTHING),
        ("vlan", "a VLAN tag", exchange(), vlan(["802.1Q"], True)),
        ("vlan-in-frame", "two VLAN tags in the frame", exchange(), vlan(["802.1ad", "802.1Q"], False))):
    broken(f"odd-{name}", f"a query with {about} is answered, and then dropped by a rule", DROP_AT_SERVER, traffic,
           drop_of(name), core=True, given=given)

healthy("odd-answer-loop", "an answer whose question points at itself is known by its id",
        exchange(answer=lambda question: messages.empty_answer(question)[:12] + POINTER_LOOP), answered(dns__name=NAME))

healthy("odd-answer-cut", "so is one that ends inside its question",
        exchange(answer=lambda question: messages.empty_answer(question)[:17]), answered(dns__name=NAME))


@scripted("what is sent to port 53 and is not DNS is counted, and is no exchange")
def odd_not_dns(lab: Lab) -> None:
    header = struct.pack(">6H", 1, 0x0100, 1, 0, 0, 0)
    junk = [b"", b"\1", header, header + POINTER_LOOP, header + b"\5ab", header + b"\x3f" * 400, b"GET / HTTP/1.1\r\n\r\n"]
    with lab.trace() as tracer:
        with open_socket(CLIENT.name, WEB.address, socket.SOCK_DGRAM, 1) as client:
            for each in junk:
                client.sendto(each, (WEB.address, 53))
        lab.observe(query(), [answered()], True, tracer)
        check_record(tracer.summary(), {"exchanges": 1, "failed": 0, "blind_spots": has(f"{len(junk)} datagrams")})
