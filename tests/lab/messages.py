"""The few DNS messages that the lab's own clients and servers need."""

import socket
import struct

A, TXT, AAAA = 1, 16, 28
SERVFAIL, NXDOMAIN, REFUSED = 2, 3, 5


def question(name: str, ident: int, kind: int = A) -> bytes:
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    return struct.pack(">6H", ident, 0x0100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)


def empty_answer(query: bytes, rcode: int = 0) -> bytes:
    end = query.index(0, 12) + 5
    return query[:2] + struct.pack(">5H", 0x8180 | rcode, 1, 0, 0, 0) + query[12:end]


def address_answer(query: bytes, address: str) -> bytes:
    empty = empty_answer(query)
    return empty[:6] + b"\0\1" + empty[8:] + struct.pack(">3HIH", 0xC00C, A, 1, 30, 4) + socket.inet_aton(address)


def framed(message: bytes) -> bytes:
    return struct.pack(">H", len(message)) + message


def read_exactly(stream: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        piece = stream.recv(size - len(data))
        if not piece:
            raise ConnectionError("closed")
        data += piece
    return data


def read_framed(stream: socket.socket) -> bytes:
    return read_exactly(stream, struct.unpack(">H", read_exactly(stream, 2))[0])
