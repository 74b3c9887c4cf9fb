"""Holds packets in netfilter's queue 0, which makes a race come out the same way each time."""

import socket
import struct

from .system import inside

NETLINK_NETFILTER, QUEUE_SUBSYSTEM = 12, 3
VERDICT, CONFIGURE = 1, 2
SO_RCVBUFFORCE = 33
DROP, ACCEPT, BIND, COPY_METADATA, COPY_PACKET = 0, 1, 1, 1, 2
PAYLOAD = 10
MOST_PACKETS = 8192


class PacketQueue:
    def __init__(self, netns: str | None, size: int = MOST_PACKETS, copy: int = COPY_METADATA) -> None:
        with inside(netns):
            self.netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
        self.netlink.settimeout(5)
        self.netlink.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
        self.send(CONFIGURE, 1, struct.pack(">BxH", BIND, socket.AF_INET))
        self.send(CONFIGURE, 2, struct.pack(">IB3x", 2048, copy))
        self.send(CONFIGURE, 3, struct.pack(">I", size))

    def send(self, message: int, attribute: int, value: bytes) -> None:
        body = bytes(4) + struct.pack("HH", 4 + len(value), attribute) + value
        self.netlink.send(struct.pack("IHHII", 16 + len(body), QUEUE_SUBSYSTEM << 8 | message, 1, 0, 0) + body)

    def release(self, count: int) -> None:
        """Waits until that many are held, and lets them go in order."""
        # A message's first attribute starts with the packet's id.
        for packet in [self.netlink.recv(4096)[24:28] for _ in range(count)]:
            self.send(VERDICT, 2, struct.pack(">I", ACCEPT) + packet)

    def take(self) -> bytes:
        """Drops the next packet, and returns it from its IP header on."""
        message = self.netlink.recv(4096)
        self.send(VERDICT, 2, struct.pack(">I", DROP) + message[24:28])
        offset = 20
        while True:
            size, kind = struct.unpack_from("HH", message, offset)
            if kind == PAYLOAD:
                return message[offset + 4:offset + size]
            offset += (size + 3) & ~3

    def close(self) -> None:
        self.netlink.close()
