"""The kubelet's probes, and those that --probe names."""

from ..cluster import DNS1, DNS2, WEB
from ..expect import answered, failed, has, netns
from ..faults import behaves, iptables, without_route
from ..scenario import Lab, Setup, broken, healthy, scripted
from ..servers import WEB_PORT
from ..traffic import probe

healthy("probe-healthy", "the kubelet's HTTP probe passes", probe(), core=True,
        expect=answered(kind="probe", probe__path="/healthz", probe__status=200, client__process="kubelet",
                        target__address=WEB.address, target__port=WEB_PORT, backend__netns=netns("web"), dns=None))

healthy("probe-healthy-ipv6", "the same over IPv6", probe(WEB.address6), answered(kind="probe", probe__status=200))

healthy("probe-tcp", "a TCP probe connects and closes", probe(path=None), answered(kind="probe", probe__status=None))

healthy("probe-dns-port", "a TCP probe of port 53 is no query", probe(DNS1.address, 53, path=None), answered(kind="probe"))

for process in ("kubelite", "k3s-server"):
    healthy(f"probe-{process}", f"{process} probes a local pod", probe(process=process),
            answered(kind="probe", client__process=process))

healthy("probe-not-other-programs", "another program's connection to a pod is no probe", probe(process="curl", agent="curl"), [])

healthy("probe-not-remote-pods", "kubelite's connection to a pod elsewhere is no probe",
        probe("198.51.100.53", 53, path=None, process="kubelite"), [])

healthy("probe-named", "--probe follows any program's connections", probe(process="curl", agent="curl"),
        answered(kind="probe", probe__status=200, client__process="curl"),
        Setup(options=("--probe", f"{WEB.address}:{WEB_PORT}")))

broken("probe-syn-dropped", "a rule drops the probe's SYN", iptables("node1", "-A OUTPUT -p tcp -j DROP"), probe(), core=True,
       expect=failed("dropped", "firewall-rule", kind="probe", evidence__chain="OUTPUT", explanation=has("SYN")))

broken("probe-syn-ack-dropped", "a rule drops the pod's SYN-ACK", iptables("node1", "-A INPUT -p tcp -j DROP"), probe(),
       failed("dropped", "firewall-rule", where__leg="reply", explanation=has("SYN-ACK")))

broken("probe-refused", "nothing listens on the probe's port",
       iptables("web", "-A PREROUTING -p tcp -j REDIRECT --to-ports 8081", table="nat"), probe(), core=True,
       expect=failed("dropped", "no-listener", kind="probe", where__netns=netns("web"), evidence__port=WEB_PORT,
                     evidence__process="web"))

broken("probe-silent", "the pod accepts the probe and never answers", behaves("web", "silent"), probe(), core=True,
       expect=failed("unanswered", "server-silent", probe__path="/healthz", probe__status=None, backend__process="web"))

broken("probe-reset", "the pod resets the connection", behaves("web", "reset"), probe(),
       failed("unanswered", "server-silent", explanation=has("reset")))

broken("probe-503", "the pod reports itself unhealthy", behaves("web", "503"), probe(), core=True,
       expect=failed("answered", "server-error", probe__status=503))

broken("probe-slow", "the pod answers after more than a second", behaves("web", "slow"), probe(patience=1.9),
       failed("answered", "slow-answer", probe__status=200), still_works=True)

broken("probe-blackhole", "the pod's route is gone", without_route("node1", f"{WEB.address} dev {WEB.veth}"), probe(),
       failed("not-sent", "blackhole-route", kind="probe", evidence__prefix="10.244.1.0/24"))


@scripted("a probe of a pod in --pod-cidr leaves the node and is lost")
def probe_lost_outside(lab: Lab) -> None:
    traffic = probe(DNS2.address, 8080, path=None)
    with lab.trace("--node-netns", "/run/netns/node1", "--pod-cidr", "10.244.0.0/16") as tracer:
        lab.observe(probe(), [answered()], True, tracer)
        lab.observe(traffic, [failed("left-node", "rejected-outside", kind="probe")], False, tracer)
        with iptables("node2", "-A FORWARD -j DROP")():
            lab.observe(traffic, [failed("left-node", "lost-outside", kind="probe")], False, tracer)
