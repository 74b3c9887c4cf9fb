"""Seeds for the targets that read bytes. The numbers are those of the kernel's headers."""
import gzip
from pathlib import Path
from struct import pack

from ..reports.samples import KILLED, NODE1, NODE2, WHOLE, blocks_in

CUT = b"<cut>"
IP = bytes([10, 96, 0, 10])
PORT = pack(">H", 53)


def attributes(*values: tuple[int, bytes | str | int]) -> bytes:
    """A number is in network order, as nftables has it."""
    run = b""
    for kind, value in values:
        data = pack(">i", value) if isinstance(value, int) else value.encode() + b"\0" if isinstance(value, str) else value
        run += pack("HH", 4 + len(data), kind) + data + bytes(-len(data) % 4)
    return run


def dns() -> dict[str, list[bytes]]:
    question = b"\3web\4shop\0\0\1\0\1"
    query = pack(">6H", 1, 0x100, 1, 0, 0, 0) + question
    reply = pack(">6H", 1, 0x8180, 1, 1, 0, 0) + question + pack(">3HIH", 0xc00c, 1, 1, 30, 4) + IP
    stream = (pack(">H", len(query)) + query) * 2
    swapped = pack("bBB", 10, 0, len(stream) - 10) + stream[10:] + pack("bBB", -len(stream), 0, 10) + stream[:10]
    return {"dns": [query, reply], "dns-answers": [stream],
            "dns-stream": [b"\0" + swapped, b"\1" + pack("bBB", 0, 9, len(stream)) + stream]}


def rtnetlink() -> list[bytes]:
    one = pack("I", 1)
    bridge_port = attributes((1, "veth"), (4, "bridge"), (5, attributes((4, b"\1"))))
    link = bytes(16) + attributes((3, "eth0"), (1, bytes(6)), (4, one), (18, bridge_port), (43, attributes((6, one))),
                                  (26, attributes((10, attributes((5, one * 4))))))
    address = pack("4BI", 2, 24, 0, 0, 1) + attributes((2, IP))
    next_hop = pack("HBBi", 16, 0, 0, 2) + attributes((5, IP))
    route = pack("8BI", 2, 24, 0, 0, 254, 12, 0, 1, 0) + attributes((1, IP), (4, one), (18, b"\n\0" + IP * 4), (9, next_hop * 2))
    rule = pack("8BI", 10, 64, 64, 0, 0, 0, 0, 1, 2) + attributes((1, IP * 4), (3, "eth0"), (16, one), (22, b"\21"), (24, one))
    neighbours = pack("I", 2) + attributes((2, one), (5, bytes(32)), (7, bytes(88)))
    tc_filter = pack("5I", 0, 1, 1, 0, 1 << 16) + attributes((1, "bpf"), (2, attributes((11, one))))
    return [link, address, route, rule, neighbours, tc_filter]


MATCHES = [("comment", 0, b"shop/dns cluster IP\0"), ("udp", 0, pack("4HBx", 0, 65535, 53, 53, 0)),
           ("tcp", 0, pack("4H4B", 1, 9, 53, 53, 0, 2, 2, 1)),
           ("multiport", 1, pack("BB15H16B", 1, 3, *range(15), 1, *bytes(15))), ("mark", 1, pack("IIB", 0, 1, 0)),
           ("conntrack", 3, bytes(146) + pack("4H", 1, 0, 8, 0))]
DNAT = ("DNAT", 2, pack("I", 3) + IP.ljust(16, b"\0") * 2 + PORT * 2)


def nftables() -> list[bytes]:
    def expression(name: str, *values: bytes | str | int) -> tuple[int, bytes]:
        return 1, attributes((1, name), (2, attributes(*enumerate(values, 1))))

    def rule(handle: int, *expressions: tuple[int, bytes]) -> bytes:
        return attributes((3, pack(">Q", handle)), (4, attributes(*expressions)), (7, b"\1\1a\0\2b\0"))

    def data(value: bytes) -> bytes:
        return attributes((1, value))

    jump = attributes((2, attributes((1, -3), (2, "other"))))
    destination = expression("payload", 1, 1, 16, 4)
    dnat = expression("nat", 1, 2, 1, 1, 2)
    drop = rule(2, expression("ct", 1, 0), expression("bitwise", 1, 1, 4, data(b"\10\0\0\0"), data(bytes(4))),
                expression("cmp", 1, 1, data(bytes(4))), expression("immediate", 0, attributes((2, attributes((1, 0))))))
    rulesets = [
        [rule(1, destination, expression("cmp", 1, 0, data(IP)), expression("immediate", 0, jump)), drop],
        [rule(1, destination, expression("payload", 9, 2, 2, 2), expression("lookup", "set", 1, 0)), drop,
         attributes((1, data(IP + PORT + bytes(2))), (2, jump))],
        [rule(1, expression("numgen", 1), expression("lookup", "set", 1, 1), dnat), attributes((2, data(IP + PORT)))],
        [rule(1, expression("meta", 1, 16), expression("range", 1, 0, data(b"\6"), data(b"\21")),
              expression("immediate", 1, data(IP)), expression("immediate", 2, data(PORT)), dnat)],
        [rule(1, destination, expression("lookup", "set", 1), expression("reject")),
         attributes((1, data(IP))), attributes((1, data(b"\xff" * 4)), (3, 1))],
        [rule(1, expression("match", *MATCHES[1]), expression("target", *DNAT))],
    ]
    return [b"\0" + CUT.join(ruleset) for ruleset in rulesets]


def legacy_table(ipv6: bool) -> bytes:
    def extension(name: str, revision: int, data: bytes) -> bytes:
        data += bytes(-len(data) % 8)
        return pack("H29sB", 32 + len(data), name.encode(), revision) + data

    def entry(target: bytes, matches: bytes = b"") -> bytes:
        header, size = (136, 168) if ipv6 else (84, 112)
        offsets = pack("IHH", 0, size + len(matches), size + len(matches) + len(target))
        return ((IP * 4).ljust(header, b"\0") + offsets).ljust(size, b"\0") + matches + target

    def verdict(number: int) -> bytes:
        return entry(extension("", 0, pack("i", number)))

    policy, marker = verdict(-2), entry(extension("ERROR", 0, b"other".ljust(30, b"\0")))
    jump = verdict(2 * len(policy) + len(marker))
    entries = [jump, policy, marker, entry(extension(*DNAT), extension(*MATCHES[1])), verdict(-5)]
    return bytes([ipv6]) + pack("32s13I", b"nat", 1, *bytes(5), len(policy), *bytes(6)) + b"".join(entries)


def ring_correlator() -> list[bytes]:
    """Each byte answers one question of Kernel in ring.cpp."""
    def sight(site: int, netns: int) -> list[int]:
        return [0, 0, site, netns, 0, 0] + [2] * (site == 14)

    def arrive(site: int, netns: int) -> list[int]:
        return sight(0, 2 - netns) + [4] + sight(site, netns)

    seeds = []
    for end in (11, 14):
        udp = [0, 0, 0, 0, 0, 0, 0, 1, 0, 0] + arrive(11, 2) + [0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0] + arrive(end, 0)
        seeds.append(udp)
        for role in (0, 1):
            # Only DNS is asked for its protocol, and for an id.
            tcp, text = [1] * (1 - role), [0] * (1 - role)
            script = [10, 0, role, 0, 1, 0]
            # The leg, the sequence number, the flags and the choices of the payload.
            for leg, seq, flags, *payload in ([0, 0, 1], [1, 0, 2], [0, 1, 0, *text, 0], [1, 1, 0, *text, 0, 0]):
                last = end if leg and payload else 11
                script += [0, 0, role, *tcp, leg, 0, 0, 1, seq, 1, flags, *payload] + arrive(last, 2 - 2 * leg)
            seeds.append(script)
    comment = b"<comment>rule by policy name web; Policy shop/\x1b egress"
    return [bytes(seed + [12, 1, 2, 0, 1, 0, 0, 0, 1, 0, 2, 13, 1, 0, 14, 3]) + comment for seed in seeds]


def abridged(sample: Path, number: int) -> bytes:
    """A whole recording takes too long to replay. This has its start, one block of exchanges, and its end."""
    blocks = list(blocks_in(sample))
    return CUT.join([*blocks[:2], blocks[number], *blocks[-2:]])


SEEDS = dns() | {
    "netlink-attributes": [rtnetlink()[0][16:]],
    "rtnetlink": rtnetlink(),
    "nftables": nftables(),
    "xtables": [bytes([number, revision]) + data for number, (_, revision, data) in enumerate([*MATCHES, DNAT])],
    "legacy-table": [legacy_table(False), legacy_table(True)],
    # Longer than any record, whatever its layout, and with a payload ahead of each.
    "ring-decoder": [CUT.join(bytes([each]).ljust(600, b"\0") for each in (2, kind)) for kind in range(1, 9)],
    "ring-correlator": ring_correlator(),
    "recording-block": [block for sample in (NODE1, WHOLE) for block in blocks_in(sample)],
    "recording-file": [KILLED.read_bytes(), gzip.decompress(NODE2.read_bytes())[:3000]],
    "replay": [abridged(NODE1, number) + CUT * 2 + abridged(NODE2, other) for number, other in ((24, 17), (28, 8), (29, 25))],
}
