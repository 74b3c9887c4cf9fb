"""On every datapath, standby counts a healthy query once at each node, and does not wake. Nor do waking and sleeping
change that count."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from .. import kube_proxy, tc_plane
from ..cluster import DNS1, DNS2, LOCAL_SERVICE, SERVICE, Layout
from ..faults import NOTHING, Fault, commands, ip, mirroring, tc_filter, together
from ..open_vswitch import POD, Switch
from ..sandboxes import on_the_uplink
from ..scenario import Lab, Setup, expect_calm, scripted
from ..servers import NAME, UPSTREAM
from ..traffic import dig, in_turn, query, tcp_queries
from ..tunnels import FLANNEL, IPSEC, WIREGUARD, flannel, geneve, ipsec_for_vxlan, vxlan_in_wireguard
from ..waking import RESTLESS, asking, expect_only_wakings, wake_and_sleep
from .meshes import ZONES, dns_proxy, dns_redirect
from .standby import NODE1, NODE2

UDP_AND_TCP = in_turn(query(), tcp_queries([NAME]))
FLOODING = ip("node1", "link set cni0 type bridge ageing_time 0", "link set cni0 type bridge ageing_time 30000")
SIDE_PORT = ip("node1", """link add side up master cni0 type veth peer name beyond
                           link add other-bridge up type bridge
                           link set beyond up master other-bridge""", "link del side\nlink del other-bridge")
DROPS_OF_COPIES = {"filter": tc_filter("egress", "matchall action drop", "side"),
                   "qdisc": commands("node1", "tc qdisc add dev side root pfifo limit 0", "tc qdisc del dev side root"),
                   "next-bridge": tc_filter("ingress", "matchall action drop", "beyond")}
TO_LOCAL_SERVICE = in_turn(query(server=LOCAL_SERVICE), tcp_queries([NAME], LOCAL_SERVICE))
TO_TC_PLANE = in_turn(query(server=tc_plane.SERVICE), tcp_queries([NAME], tc_plane.SERVICE))


def unhurried(server: str) -> Fault:
    """The drop of a copy is then long past when the answer comes."""
    return commands(server, "tc qdisc add dev eth0 root netem delay 150ms", "tc qdisc del dev eth0 root")


def datapath(name: str, given: Callable[[], AbstractContextManager[object]] = NOTHING, layout: Layout = Layout(),
             traffic: Callable[[], bool] = UDP_AND_TCP, options: tuple[str, ...] = (), counts: tuple[int, int] = (2, 2)) -> None:
    @scripted(f"standby counts healthy queries once at each node, and does not wake ({name})", Setup(layout, None),
              name=f"standby-over-{name}",
              stress=name not in ("vxlan", "flooding-bridge-with-filter", "flooding-into-filter", "mirrored"))
    def run(lab: Lab) -> None:
        with given(), lab.standby(*NODE1, *options) as near, lab.standby(*NODE2, *options) as far:
            for _ in range(3):
                assert traffic(), "the client got no answer"
                # Some hooks are attached only once a packet has called for them.
                time.sleep(0.3)
            for tracer, count in zip((near, far), counts):
                expect_calm(tracer, 3 * count)

    @scripted(f"waking and sleeping under load raise no false finding at either node ({name})", Setup(layout, None),
              name=f"standby-cycles-over-{name}", stress=True)
    def cycle(lab: Lab) -> None:
        with given(), lab.standby(*NODE1, *RESTLESS, *options) as near, lab.standby(*NODE2, *RESTLESS, *options) as far:
            with asking(traffic) as rounds:
                wake_and_sleep({"node1": near, "node2": far})
            time.sleep(0.5)
            for tracer, count in zip((near, far), counts):
                expect_only_wakings(tracer, rounds.total() * count, 1)


datapath("vxlan", layout=Layout("copying", "vxlan"))
datapath("vxlan-with-filter", layout=Layout("copying", "vxlan"), options=("--name", "*.local"))
datapath("bridged", layout=Layout(pods="bridged"))
for name, options in (("flooding-bridge", ()), ("flooding-bridge-with-filter", ("--name", "*.local"))):
    datapath(name, FLOODING, Layout(pods="bridged"), options=options, counts=(2, 0), traffic=TO_LOCAL_SERVICE)
for name, drop in DROPS_OF_COPIES.items():
    datapath(f"flooding-into-{name}", together(FLOODING, SIDE_PORT, drop, unhurried(DNS1.name)), Layout(pods="bridged"),
             counts=(3, 0), traffic=in_turn(TO_LOCAL_SERVICE, query("node1", LOCAL_SERVICE)))
datapath("mirrored", together(mirroring("node1"), unhurried(DNS2.name)))
datapath("ipip", layout=Layout(overlay="ipip"))
datapath("mizar", layout=Layout(pods="mizar"), traffic=query(), counts=(1, 1))
datapath("flannel", FLANNEL)
datapath("vxlan-on-another-port", together(flannel(1, 14789), flannel(2, 14789)))
datapath("geneve", together(geneve(1, 6081), geneve(2, 6081)))
datapath("ipsec", IPSEC)
datapath("wireguard", WIREGUARD)
datapath("vxlan-in-wireguard", vxlan_in_wireguard())
datapath("vxlan-in-ipsec", together(FLANNEL, ipsec_for_vxlan(1), ipsec_for_vxlan(2)))
datapath("open-vswitch", Switch, traffic=in_turn(query(POD), dig(POD, options="+tcp")))
datapath("cilium", partial(tc_plane.running, "cilium"), traffic=TO_TC_PLANE)
datapath("cilium-in-sockets", partial(tc_plane.running, "cilium", in_sockets=True), traffic=TO_TC_PLANE)
datapath("calico-ebpf", partial(tc_plane.running, "calico"), traffic=TO_TC_PLANE)
datapath("istio", together(ZONES, dns_redirect("ISTIO_OUTPUT"), dns_proxy), traffic=query(server=SERVICE), counts=(1, 0))
for mode in ("ipvs", "nftables", "legacy"):
    datapath(f"kube-proxy-{mode}", kube_proxy.running(mode, [DNS2.address]))
for host, kind in enumerate(("macvlan mode bridge", "ipvlan mode l2"), 50):
    datapath(kind.split()[0], on_the_uplink("uplinked", kind, f"192.0.2.{host}"), counts=(2, 0),
             traffic=in_turn(query("uplinked", UPSTREAM), dig("uplinked", UPSTREAM, options="+tcp")))
