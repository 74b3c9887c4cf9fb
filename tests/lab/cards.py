"""The emulated network cards of `tools/run-vm --cards`, under their real drivers. Each pair is joined by a cable."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .system import Skip, ip, require_own_kernel, run, wait_for

# In the order in which tools/run-vm numbers them.
DRIVERS = {"vmxnet3": "vmxnet3", "e1000e": "e1000e", "virtio-net": "virtio_net"}


def find_pair(model: str) -> list[str]:
    require_own_kernel("load a card's driver")
    if not any(each.read_text() == "0x020000\n" for each in Path("/sys/bus/pci/devices").glob("*/class")):
        raise Skip("this VM has no network cards")
    run(None, f"modprobe {DRIVERS[model]}")
    prefix = f"02:ca:4d:00:0{list(DRIVERS).index(model)}:"
    names = [each["ifname"] for each in json.loads(run(None, "ip -j link")) if each.get("address", "").startswith(prefix)]
    assert len(names) == 2, f"the {model} cards are {names}"
    return names


def lay_cable(model: str, ends: list[tuple[str, str]], cleanup: ExitStack) -> None:
    """Each end is a namespace, and the card's name there."""
    for card, (netns, name) in zip(find_pair(model), ends):
        address = json.loads(run(None, f"ip -j link show {card}"))[0]["address"]
        ip(None, f"link set {card} netns {netns} name {name} up")
        # A namespace that is deleted gives its cards back late, and under other names.
        cleanup.callback(ip, netns, f"link set {name} down nomaster xdpgeneric off\n"
                                    f"link set {name} name {card} address {address}\nlink set {card} netns 1")
    wait_for(lambda: all("state UP" in run(netns, f"ip link show {name}") for netns, name in ends), f"the {model} cards' link")


@contextmanager
def interrupts_held(netns: str, card: str) -> Iterator[None]:
    """The card still sends, but its driver hears of nothing until the end, as when a hypervisor stalls."""
    first_capability, msi_x, mask_all = 0x34, 0x11, 0x40
    [bus] = [line.split()[1] for line in run(netns, f"ethtool -i {card}").splitlines() if line.startswith("bus-info:")]
    with open(f"/sys/bus/pci/devices/{bus}/config", "r+b", buffering=0) as file:
        config = file.read(256)
        place = config[first_capability]
        while config[place] != msi_x:
            place = config[place + 1]
            assert place, f"{card} has no MSI-X"
        control = place + 3
        os.pwrite(file.fileno(), bytes([config[control] | mask_all]), control)
        try:
            yield
        finally:
            os.pwrite(file.fileno(), config[control:control + 1], control)
