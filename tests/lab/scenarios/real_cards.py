"""node1's uplink is a card with its real driver. `tools/test --card` runs any scenario that way, and changes these ones' card."""

import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from .. import messages
from ..clients import from_one_socket, hanging_up
from ..cluster import DNS1, LOCAL_SERVICE, SERVICE, SERVICE6, Layout, Pod
from ..expect import answered, check_record, failed, outline
from ..faults import Fault, commands, ip, iptables, new_pod, route
from ..scenario import Lab, Setup, broken, healthy, scripted, seen_from
from ..servers import BIG_NAME, NAME, OUTSIDE_NAME, UPSTREAM
from ..system import STATE, inside, netns_path
from ..tracer import Tracer
from ..traffic import Traffic, dig, getaddrinfo, in_turn, open_socket, probe, query, tcp_queries
from .client_habits import SECOND_SERVICE, TWO_SERVICES, UNHURRIED

# Its driver frees each packet that it has sent in the way that others free one that they drop.
VMXNET3 = Layout(wire="vmxnet3")
NODE1 = seen_from("node1", VMXNET3)
NO_ROOM = commands("node1", "tc qdisc add dev eth0 root pfifo limit 0", "tc qdisc del dev eth0 root")

healthy("card-healthy", "queries leave through a card", in_turn(*[query(server=UPSTREAM)] * 3), [answered()] * 3, NODE1,
        given=UNHURRIED)
healthy("card-healthy-remote-client", "answers leave through it", query("dns2", DNS1.address), answered(), NODE1)
broken("card-lost-outside", "the other node drops a query that the card has sent", iptables("node2", "-A FORWARD -j DROP"),
       query(), failed("left-node", "lost-outside", where__device="eth0"), NODE1)
broken("card-queue-drop", "the queue in front of the card has no room", traffic=query(), setup=NODE1, fault=NO_ROOM,
       expect=failed("dropped", "queue-drop", evidence__device="eth0"))


@scripted("under a VLAN device, the card's queue drops a query that the VLAN's driver has accepted", NODE1, core=True)
def card_under_a_vlan(lab: Lab) -> None:
    def vlan(netns: str, device: str, address: str) -> Fault:
        return ip(netns, f"link add link {device} name tagged up type vlan id 7\naddress add {address}/24 dev tagged",
                  "link delete tagged")
    with vlan("node1", "eth0", "203.0.113.11")(), vlan("router", "br0", "203.0.113.1")(), \
            route("node1", f"{UPSTREAM} via 203.0.113.1")():
        lab.observe(query(server=UPSTREAM), [answered(hops__device="tagged")], True)
        with NO_ROOM():
            lab.observe(query(server=UPSTREAM), [failed("dropped", "queue-drop")], False)


# Under emulation, and with this much going on, any process may stand still for seconds.
PATIENCE = 6
MIXED = [query(patience=PATIENCE), query(server=SERVICE6, patience=PATIENCE), query(name=OUTSIDE_NAME, patience=PATIENCE),
         query("node1", patience=PATIENCE), query("dns2", DNS1.address, patience=PATIENCE), getaddrinfo(),
         from_one_socket([SERVICE, SECOND_SERVICE], 2, patience=PATIENCE), tcp_queries([NAME] * 8, piece=100, patience=PATIENCE),
         hanging_up(SERVICE, [NAME] * 2, 1), hanging_up(DNS1.address, [NAME], 0, reset=True, netns="dns2"),
         dig(name=BIG_NAME, options="-t TXT +bufsize=4096 +time=6"), probe(patience=PATIENCE)]


def come_and_go() -> bool:
    """Each new pod has the address of the one before, and goes without waiting for its last answer."""
    pod = Pod("churn", 1, 36)
    with new_pod(pod)(), open_socket(pod.name, SERVICE, socket.SOCK_DGRAM, PATIENCE) as client:
        worked = query(pod.name, LOCAL_SERVICE, patience=PATIENCE)()
        client.sendto(messages.question(OUTSIDE_NAME, 1), (SERVICE, 53))
    return worked


def repeat(steps: list[Traffic], until: float) -> int:
    """Returns how many rounds there were."""
    rounds = 0
    while rounds < 2 or time.monotonic() < until:
        assert all(step() for step in steps), "a healthy client got no answer"
        rounds += 1
    return rounds


@scripted("mixed healthy traffic over a card, under pod churn, load and a stalled packet capture, gives no finding at all",
          Setup(VMXNET3, None), core=True)
def card_mixed_traffic(lab: Lab) -> None:
    seconds, rate = 10, 100
    (STATE / "names").write_text(f"{NAME} A\n{NAME} AAAA\nnothing.cluster.local A\n")
    command = lab.command("-o", "json", "--node-netns", netns_path("node1"),
                          "--slow", f"{PATIENCE}s", "--timeout", f"{PATIENCE}s")
    with TWO_SERVICES(), Tracer(command, "node1") as tracer, ThreadPoolExecutor() as pool:
        with inside("node1"):
            capture = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
        with capture, inside("web"), subprocess.Popen(
                ["dnsperf", "-s", SERVICE, "-d", STATE / "names", "-l", str(seconds), "-Q", str(rate), "-q", "20",
                 "-t", str(PATIENCE)], stdout=subprocess.PIPE, text=True) as load:
            until = time.monotonic() + seconds
            churn = pool.submit(repeat, [come_and_go], until)
            rounds, pods = repeat(MIXED, until), churn.result()
            text = load.communicate()[0]
        loaded, lost = (int(re.findall(rf"Queries {word}: +(\d+)", text)[0]) for word in ("completed", "lost"))
        assert lost == 0, text
        time.sleep(PATIENCE + 0.5)
        summary = tracer.summary()
    findings = [outline(each) for each in tracer.unclaimed if each["type"] == "exchange"]
    assert not findings, "\n".join(findings[:5])
    check_record(summary, {"failed": 0, "lost_events": 0})
    # The kernel may skip a hook now and then, which leaves that one exchange unknown.
    assert summary["outcomes"]["answered"] >= loaded + 18 * rounds + pods > rate, summary
    assert summary["outcomes"].get("unknown", 0) <= summary["exchanges"] // 100, summary
