"""The names of a kernel's functions and drop reasons."""

import lzma
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..functions import run

MODULES = ("bridge", "br_netfilter", "ip_vs", "nfnetlink_queue", "openvswitch", "sch_codel", "veth", "vxlan")
XZ, ZSTD = b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd"


@dataclass
class Names:
    functions: set[str]
    reasons: set[str]


def unpack(image: bytes) -> bytes:
    """The boot image is a small loader, with the compressed kernel somewhere inside."""
    for found in re.finditer(re.escape(XZ) + b"|" + re.escape(ZSTD), image):
        packed = image[found.start():]
        try:
            kernel = (lzma.LZMADecompressor().decompress(packed) if found[0] == XZ
                      else subprocess.run(["zstd", "-dc"], input=packed, capture_output=True).stdout)
        except lzma.LZMAError:
            continue
        if kernel.startswith(b"\x7fELF"):
            return kernel
    raise AssertionError("the image holds no kernel compressed with xz or zstd")


@cache
def names_in(kernel: str) -> Names:
    """From its BTF; and for modules, which have none before Linux 5.11, from their symbols."""
    folder = Path(run("tools/fetch-kernel", kernel).decode().strip())
    with tempfile.NamedTemporaryFile() as vmlinux:
        vmlinux.write(unpack((folder / "vmlinuz").read_bytes()))
        vmlinux.flush()
        types = run("build/bin/bpftool", "btf", "dump", "file", vmlinux.name).decode()
    modules = [path for path in folder.rglob("*.ko") if path.stem in MODULES]
    symbols = run("nm", "--defined-only", *modules).decode()
    return Names({*re.findall(r"\] FUNC '(\w+)'", types), *re.findall(r" [tT] (\w+)", symbols)},
                 set(re.findall(r"\t'SKB_DROP_REASON_(\w+)'", types)))
