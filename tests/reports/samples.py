"""Recordings that the lab made, which every release must read. They are never rewritten."""

import gzip
import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..functions import run

BINARY = Path("build/dnstrace").resolve()
VERSION_1 = Path(__file__).parent / "version-1"
NODE1, NODE2, WHOLE, KILLED = (VERSION_1 / f"{name}.gz" for name in ("node1", "node2", "whole", "killed"))


def report(*arguments: str | Path, status: int = 0, stdin: bytes = b"") -> bytes:
    return run(BINARY, "report", *arguments, status=status, stdin=stdin)


def records_in(text: bytes) -> list[dict[str, Any]]:
    return list(map(json.loads, text.splitlines()))


def blocks_in(path: Path) -> Iterator[bytes]:
    data = gzip.decompress(path.read_bytes())
    assert data[:12] == b"DNSTRACE\1\0\0\0"
    data = data[12:]
    while data:
        size, checksum = struct.unpack_from("<II", data)
        block, data = data[8:][:size], data[8:][size:]
        assert zlib.crc32(block) == checksum
        yield block
