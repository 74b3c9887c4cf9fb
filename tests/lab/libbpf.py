"""Loads the lab's own BPF objects."""

import ctypes
import socket
import struct
from functools import cache
from pathlib import Path

from .system import STATE, inside, run

XDP_GENERIC, XDP_NATIVE = 2, 4
TCX_INGRESS = 46


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL("libbpf.so.1")
    loaded.bpf_object__open_file.restype = loaded.bpf_object__find_program_by_name.restype = ctypes.c_void_p
    return loaded


def checked(result: int) -> int:
    if result < 0:
        raise OSError(-result, "libbpf")
    return result


def number(value: int) -> bytes:
    return struct.pack("I", value)


def path_of(name: str) -> str:
    return f"build/tests/{name}.0.o"


@cache
def bpf_filesystem() -> Path:
    run(None, f"mount --mkdir -t bpf bpf {STATE}/bpf")
    return STATE / "bpf"


class BpfObject:
    def __init__(self, name: str) -> None:
        self.handle = ctypes.c_void_p(library().bpf_object__open_file(path_of(name).encode(), None))
        assert self.handle, f"{path_of(name)} is not built"
        checked(library().bpf_object__load(self.handle))

    def close(self) -> None:
        library().bpf_object__close(self.handle)

    def program(self, name: str) -> int:
        found = library().bpf_object__find_program_by_name(self.handle, name.encode())
        return checked(library().bpf_program__fd(ctypes.c_void_p(found)))

    def put(self, table: str, key: bytes, value: bytes | None) -> None:
        """None deletes the key."""
        descriptor = checked(library().bpf_object__find_map_fd_by_name(self.handle, table.encode()))
        checked(library().bpf_map_delete_elem(descriptor, key) if value is None
                else library().bpf_map_update_elem(descriptor, key, value, ctypes.c_uint64(0)))

    def attach_xdp(self, netns: str, device: str, program: str | None, mode: int = XDP_GENERIC) -> None:
        """None detaches."""
        with inside(netns):
            checked(library().bpf_xdp_attach(socket.if_nametoindex(device), self.program(program) if program else -1, mode, None))

    def pinned(self, program: str) -> str:
        """A path by which tc can attach it."""
        path = bpf_filesystem() / program
        if not path.exists():
            checked(library().bpf_obj_pin(self.program(program), bytes(path)))
        return str(path)

    def attach_tcx(self, netns: str, device: str, program: str) -> int:
        """Closing the result detaches it."""
        with inside(netns):
            return checked(library().bpf_link_create(self.program(program), socket.if_nametoindex(device), TCX_INGRESS, None))


@cache
def third_party() -> BpfObject:
    return BpfObject("third_party")
