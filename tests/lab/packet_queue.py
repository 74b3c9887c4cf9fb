"""Holds packets in netfilter's queue 0, which makes a race come out the same way each time."""

import socket
import struct

from .system import inside

NETLINK_NETFILTER, QUEUE_SUBSYSTEM = 12, 3
VERDICT, CONFIGURE = 1, 2
SO_RCVBUFFORCE = 33
ACCEPT, BIND, COPY_METADATA = 1, 1, 1
MOST_PACKETS = 8192


class PacketQueue:
    def __init__(self, netns: str) -> None:
        with inside(netns):
            self.netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
        self.netlink.settimeout(5)
        self.netlink.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
        self.send(CONFIGURE, 1, struct.pack(">BxH", BIND, socket.AF_INET))
        self.send(CONFIGURE, 2, struct.pack(">IB3x", 0, COPY_METADATA))
        self.send(CONFIGURE, 3, struct.pack(">I", MOST_PACKETS))

    def send(self, message: int, attribute: int, value: bytes) -> None:
        body = bytes(4) + struct.pack("HH", 4 + len(value), attribute) + value
        self.netlink.send(struct.pack("IHHII", 16 + len(body), QUEUE_SUBSYSTEM << 8 | message, 1, 0, 0) + body)

    def release(self, count: int) -> None:
        """Waits until that many are held, and lets them go in order."""
        # A message's first attribute starts with the packet's id.
        for packet in [self.netlink.recv(4096)[24:28] for _ in range(count)]:
            self.send(VERDICT, 2, struct.pack(">I", ACCEPT) + packet)

    def close(self) -> None:
        self.netlink.close()
