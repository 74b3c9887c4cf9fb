"""Agents that read packets from an NFQUEUE."""

import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from .. import messages
from ..cluster import SERVICE
from ..expect import answered, failed, has
from ..faults import iptables, nft, serving, together
from ..packet_queue import COPY_PACKET, PacketQueue
from ..scenario import broken, healthy, seen_from
from ..traffic import query

# Ahead of NAT, where kindnet has its own.
QUEUE_QUERIES = nft("node1", "ip agent", "chain queries { type filter hook prerouting priority raw; udp dport 53 queue num 0; }")


def serve_cache(delay: float | None, ready: Callable[[], None]) -> None:
    """Drops each query. After the delay, if there is one, it makes up the answer and sends that from a raw socket."""
    queue = PacketQueue(None, copy=COPY_PACKET)
    queue.netlink.settimeout(None)
    raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    ready()
    while True:
        packet = queue.take()
        if delay is not None:
            time.sleep(delay)
            answer = messages.empty_answer(packet[28:])
            header = struct.pack(">BBHIBBH", 0x45, 0, 0, 0, 64, socket.IPPROTO_UDP, 0) + packet[16:20] + packet[12:16]
            datagram = packet[22:24] + packet[20:22] + struct.pack(">HH", 8 + len(answer), 0) + answer
            raw.sendto(header + datagram, (socket.inet_ntoa(packet[12:16]), 0))


@contextmanager
def queue_without_room() -> Iterator[None]:
    with closing(PacketQueue("node1", size=0)):
        yield


for name, delay in (("hit", 0), ("miss", 0.4)):
    healthy(f"nfqueue-cache-{name}", "a cache like kindnet's drops the query in its queue, and makes up the answer", query(),
            answered(target__address=SERVICE), seen_from("node1"), core=name == "miss",
            given=together(serving("kindnetd", "node1", partial(serve_cache, delay)), QUEUE_QUERIES))

for suffix, program in (("", "iptables-nft"), ("-legacy", "iptables-legacy")):
    broken(f"nfqueue-drop{suffix}", "a rule queues port 53 to NFQUEUE 100, which nobody reads", traffic=query(), core=not suffix,
           fault=iptables("node1", "-A FORWARD -p udp --dport 53 -m comment --comment ids -j NFQUEUE --queue-num 100",
                          program=program),
           expect=failed("dropped", "nfqueue-drop", symptom="kernel-drop", evidence__comment="ids", evidence__queue__number=100,
                         evidence__queue__process=None))

broken("nfqueue-drop-verdict", "the queue's reader drops the query", traffic=query(),
       fault=together(serving("policy-agent", "node1", partial(serve_cache, None)), QUEUE_QUERIES),
       expect=failed("dropped", "nfqueue-drop", evidence__chain="queries", evidence__queue__process="policy-agent",
                     explanation=has("dropped it")))

broken("nfqueue-drop-full", "the queue has no room", together(queue_without_room, QUEUE_QUERIES), query(),
       failed("dropped", "nfqueue-drop", explanation=has("fill up")))

broken("nfqueue-bypass", "nobody reads a queue that may be bypassed, and a later rule drops the query", traffic=query(),
       given=iptables("node1", "-A PREROUTING -p udp -j NFQUEUE --queue-num 100 --queue-bypass", table="mangle"),
       fault=iptables("node1", "-A FORWARD -p udp -j DROP"), expect=failed("dropped", "firewall-rule", symptom=None))
