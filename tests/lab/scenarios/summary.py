"""The banner, node changes and advice."""

import re
import time
from pathlib import Path

from .. import kube_proxy
from ..cluster import DNS2, Layout, Pod
from ..expect import check_record, failed, has
from ..faults import iptables, new_pod, route, serving
from ..scenario import Lab, Setup, scripted, seen_from
from ..servers import BIG_NAME, OUTSIDE_NAME, idle
from ..system import run
from ..tracer import Tracer
from ..traffic import dig, query

for plugin, setup in (("Calico BGP", Setup()), ("Calico VXLAN", Setup(Layout("copying", "vxlan"))),
                      ("Calico IPIP", Setup(Layout(overlay="ipip"))),
                      ("bridge cni0", Setup(Layout(pods="bridged"))), ("Mizar", seen_from("node1", Layout(pods="mizar")))):
    def names_the_plugin(lab: Lab, wanted: str = plugin) -> None:
        assert f"({wanted}, kube-proxy iptables, 4 pods)" in lab.tracer.log.read_text(), lab.tracer.log.read_text()
    scripted(f"the banner names {plugin}", setup, name="banner-" + plugin.lower().replace(" ", "-"))(names_the_plugin)


@scripted("text output shows a change beside the failure that follows, and keeps quiet about pods that come and go")
def changes_in_text(lab: Lab) -> None:
    with kube_proxy.running("nftables", [DNS2.address])(), serving("kubelet", "node1", idle)(), Tracer(lab.command(),
                                                                                                       "node1") as tracer:
        for host in range(40, 43):
            with new_pod(Pod(f"churn{host}", 1, host))():
                kube_proxy.sync("nftables", [DNS2.address])
        with route("node1", f"blackhole {DNS2.address}")():
            assert not query(patience=0.3)()
        assert query()()
        time.sleep(0.3)
    text = tracer.results.read_text()
    assert "churn" not in text and "ruleset" not in text, text
    for part in ("kube-proxy nftables", r"change  process started: kubelet .* before the trace",
                 r"cause   blackhole-route.*\n(  after .*\n)*  after   route added: blackhole 10\.244\.2\.9/32",
                 r"RECOVERED .*\n  after   route removed: blackhole"):
        assert re.search(part, text), f"{part} is not in:\n{text}"


@scripted("a rule's arrival, in either engine, is a node change behind the failure", Setup())
def ruleset_changes(lab: Lab) -> None:
    for program, pod, detail in (("iptables-nft", Pod("one", 1, 44), "generation"),
                                 ("iptables-legacy", Pod("two", 1, 45), "legacy table filter")):
        with new_pod(pod)():
            since = time.time()
            with iptables("node1", "-A FORWARD -p udp -j DROP", program=program)():
                change = lab.tracer.record(since, type="node-change", object="ruleset", detail=detail)
                record, = lab.observe(query(pod.name), [failed("dropped", "firewall-rule")], False)
                assert change["id"] in record["caused_by"], (change, record)


@scripted("search-path misses and an answer that was never retried over TCP give advice, and no failure")
def advice(lab: Lab) -> None:
    Path("/etc/netns/alt/resolv.conf").write_text(
        "nameserver 10.96.0.10\nsearch shop.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n")
    with lab.trace() as tracer:
        assert run(None, f"ip netns exec alt dig +search {OUTSIDE_NAME}").count("status: NOERROR") == 1
        assert dig(name=BIG_NAME, options="-t TXT +bufsize=512")() and dig("web", name=BIG_NAME,
                                                                           options="-t TXT +bufsize=512 +ignore")()
        time.sleep(0.5)
        summary = tracer.summary()
    check_record(summary, {"failed": 0, "advice": has(f"were search-path misses, such as {OUTSIDE_NAME} from 10.244.1.11")})
    check_record(summary, {"advice": has(f"1 truncated answer was never retried over TCP, such as {BIG_NAME} from 10.244.1.7")})
