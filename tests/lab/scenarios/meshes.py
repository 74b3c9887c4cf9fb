"""A service mesh's rules in the pod, as istio-iptables and linkerd2-proxy-init write them."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..cluster import SERVICE, WEB
from ..expect import answered, failed, has, netns
from ..faults import Fault, iptables, together
from ..scenario import Lab, Setup, broken, scripted
from ..servers import Dnsmasq
from ..traffic import probe, query

DNS_PROXY = 15053


def dns_redirect(chain: str, port: int = DNS_PROXY, program: str = "iptables-nft") -> Fault:
    return iptables("client", f":{chain} -", f"-A OUTPUT -j {chain}",
                    f"-A {chain} -d {SERVICE} -p udp --dport 53 -j REDIRECT --to-ports {port}", table="nat", program=program)


# They keep the application's flows apart from the proxy's own.
ZONES = iptables("client", "-A OUTPUT -p udp --dport 53 -j CT --zone 2", f"-A OUTPUT -p udp --sport {DNS_PROXY} -j CT --zone 2",
                 table="raw")


@contextmanager
def dns_proxy() -> Iterator[None]:
    proxy = Dnsmasq("client", DNS_PROXY)
    try:
        yield
    finally:
        proxy.stop()


@scripted("Istio redirects port 53 in the pod, with conntrack zones, and its proxy is up and then is not", Setup(), core=True)
def sidecar_not_ready(lab: Lab) -> None:
    with together(ZONES, dns_redirect("ISTIO_OUTPUT"))():
        with dns_proxy():
            lab.observe(query(), [answered(target__address=SERVICE, backend__port=DNS_PROXY,
                                           backend__netns=netns("client"))], True)
        lab.observe(query(), [failed("dropped", "sidecar-not-ready", symptom="no-listener", confidence="observed",
                                     evidence__chain="ISTIO_OUTPUT", evidence__mesh__name="Istio",
                                     evidence__mesh__port=DNS_PROXY)], False)


broken("sidecar-not-ready-legacy", "the same in iptables-legacy", dns_redirect("ISTIO_OUTPUT", program="iptables-legacy"),
       query(), failed("dropped", "sidecar-not-ready", evidence__engine="legacy", evidence__chain="ISTIO_OUTPUT"))

broken("sidecar-not-ready-probe", "Linkerd redirects a probe to its inbound port", traffic=probe(),
       fault=iptables(WEB.name, ":PROXY_INIT_REDIRECT -", "-A PREROUTING -j PROXY_INIT_REDIRECT",
                      "-A PROXY_INIT_REDIRECT -p tcp -j REDIRECT --to-ports 4143", table="nat"),
       expect=failed("dropped", "sidecar-not-ready", evidence__mesh__name="Linkerd", evidence__mesh__port=4143))

broken("sidecar-not-ready-tproxy", "Istio's TPROXY rule finds no socket for a probe", traffic=probe(patience=0.5),
       fault=iptables(WEB.name, ":ISTIO_TPROXY -", "-A PREROUTING -p tcp --dport 8080 -j ISTIO_TPROXY",
                      "-A ISTIO_TPROXY -p tcp -j TPROXY --on-port 15006 --tproxy-mark 1337", table="mangle"),
       expect=failed("dropped", "sidecar-not-ready", symptom="firewall-rule", evidence__mesh__port=15006))

broken("redirect-of-no-mesh", "a rule that is no mesh's redirects to a port where nothing listens", dns_redirect("VPN", 5300),
       query(), failed("dropped", "no-listener", symptom=None, explanation=has("chain VPN")))
