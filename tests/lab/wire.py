"""A link that copies each frame, as a real wire does. Across veths one buffer goes all the way."""

import fcntl
import os
import select
import struct

from .system import fork, inside, run

TUNSETIFF = 0x400454CA
IFF_TAP, IFF_NAPI, IFF_NO_PI = 0x2, 0x10, 0x1000


def open_tap(netns: str, name: str) -> int:
    with inside(netns):
        tap = os.open("/dev/net/tun", os.O_RDWR)
    # With NAPI, frames come in through GRO.
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TAP | IFF_NAPI | IFF_NO_PI))
    run(netns, f"ethtool -K {name} gro on tx off")
    return tap


def relay(first: int, second: int) -> None:
    while True:
        for source in select.select([first, second], [], [])[0]:
            try:
                os.write(second if source == first else first, os.read(source, 65536))
            except OSError:
                continue  # that end is down


def lay_wire(netns: str, name: str, far_netns: str, far_name: str) -> int:
    """Returns the pid of the process that carries the frames. The devices go when it does."""
    ends = open_tap(netns, name), open_tap(far_netns, far_name)
    pid = fork("wire", None, lambda: relay(*ends))
    for end in ends:
        os.close(end)
    return pid
