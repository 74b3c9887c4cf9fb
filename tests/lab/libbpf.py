"""Loads the lab's own BPF objects."""

import ctypes
import itertools
import os
import socket
import struct
from functools import cache
from pathlib import Path

from .system import STATE, inside, run

XDP_GENERIC, XDP_NATIVE = 2, 4
TCX_INGRESS = 46
serials = itertools.count()


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL("libbpf.so.1")
    for function in ("open_file", "find_program_by_name", "find_map_by_name"):
        getattr(loaded, f"bpf_object__{function}").restype = ctypes.c_void_p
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
    def __init__(self, name: str, without: tuple[str, ...] = (), shared: dict[str, int] | None = None,
                 value_sizes: dict[str, int] | None = None) -> None:
        """`without` names programs to leave out, and `shared` maps to take from another object."""
        self.serial = next(serials)
        self.handle = ctypes.c_void_p(library().bpf_object__open_file(path_of(name).encode(), None))
        assert self.handle, f"{path_of(name)} is not built"
        for program in without:
            checked(library().bpf_program__set_autoload(self.find("program", program), False))
        for table, descriptor in (shared or {}).items():
            checked(library().bpf_map__reuse_fd(self.find("map", table), descriptor))
        for table, size in (value_sizes or {}).items():
            checked(library().bpf_map__set_value_size(self.find("map", table), size))
        checked(library().bpf_object__load(self.handle))

    def close(self) -> None:
        library().bpf_object__close(self.handle)

    def find(self, kind: str, name: str) -> ctypes.c_void_p:
        found = getattr(library(), f"bpf_object__find_{kind}_by_name")(self.handle, name.encode())
        assert found, f"there is no {kind} {name}"
        return ctypes.c_void_p(found)

    def program(self, name: str) -> int:
        return checked(library().bpf_program__fd(self.find("program", name)))

    def map(self, name: str) -> int:
        return checked(library().bpf_map__fd(self.find("map", name)))

    def put(self, table: str, key: bytes, value: bytes | None) -> None:
        """None deletes the key."""
        descriptor = self.map(table)
        checked(library().bpf_map_delete_elem(descriptor, key) if value is None
                else library().bpf_map_update_elem(descriptor, key, value, ctypes.c_uint64(0)))

    def attach_xdp(self, netns: str, device: str, program: str | None, mode: int = XDP_GENERIC) -> None:
        """None detaches."""
        with inside(netns):
            checked(library().bpf_xdp_attach(socket.if_nametoindex(device), self.program(program) if program else -1, mode, None))

    def pinned(self, program: str) -> str:
        """A path by which tc can attach it."""
        path = bpf_filesystem() / f"{program}-{self.serial}"
        if not path.exists():
            checked(library().bpf_obj_pin(self.program(program), bytes(path)))
        return str(path)

    def attach_cgroup(self, folder: Path, program: str) -> int:
        """Closing the result detaches it."""
        kind = library().bpf_program__expected_attach_type(self.find("program", program))
        cgroup = os.open(folder, os.O_RDONLY)
        try:
            return checked(library().bpf_link_create(self.program(program), cgroup, kind, None))
        finally:
            os.close(cgroup)

    def attach_tcx(self, netns: str, device: str, program: str) -> int:
        """Closing the result detaches it."""
        with inside(netns):
            return checked(library().bpf_link_create(self.program(program), socket.if_nametoindex(device), TCX_INGRESS, None))


@cache
def third_party() -> BpfObject:
    return BpfObject("third_party")


def unload_third_party() -> None:
    """While such programs are loaded, each trace takes longer to start."""
    if third_party.cache_info().currsize:
        for pin in (STATE / "bpf").glob(f"*-{third_party().serial}"):
            pin.unlink()
        third_party().close()
        third_party.cache_clear()
