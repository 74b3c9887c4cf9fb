"""A plugin's rule is read for what it means, and not for its verdict."""

import socket
import time

from .. import messages
from ..calico import FELIX_NFTABLES_REVERSE_PATH, LOCAL_PODS, felix_reverse_path, felix_with_ipvs, kube_router_2_11
from ..cluster import CLIENT, DNS2, SERVICE, WEB
from ..expect import Test, answered, failed, has
from ..faults import ip, without_route
from ..kube_proxy import running
from ..scenario import WHOLE_KERNEL, Lab, broken, scripted
from ..servers import NAME
from ..traffic import open_socket, query

NOT_THE_FIREWALL = Test("no advice to open the firewall", lambda fix: "allow" not in fix and "accept" not in fix.lower())
OTHER_PODS = tuple(pod for pod in LOCAL_PODS if pod != CLIENT)

for suffix, rules in (("", felix_reverse_path()), ("-legacy", felix_reverse_path("iptables-legacy")),
                      ("-nftables", FELIX_NFTABLES_REVERSE_PATH)):
    broken(f"felix-reverse-path{suffix}", "the client's route is gone, so Felix takes its packets for spoofed", given=rules,
           fault=without_route("node1", f"{CLIENT.address} dev {CLIENT.veth}"), traffic=query(), core=not suffix,
           expect=failed("dropped", "missing-pod-route", fix=NOT_THE_FIREWALL, evidence__rule__chain=has("cali-PREROUTING")))


@scripted("a pod sends from another pod's address, which Felix is right to drop", WHOLE_KERNEL)
def felix_spoofed_source(lab: Lab) -> None:
    with felix_reverse_path()():
        lab.observe(query(), [answered()], True)
        with ip(CLIENT.name, f"address add {WEB.address}/32 dev lo", f"address delete {WEB.address}/32 dev lo")(), \
                open_socket(CLIENT.name, SERVICE, socket.SOCK_DGRAM, 1) as client:
            since = time.time()
            client.bind((WEB.address, 0))
            client.sendto(messages.question(NAME, 1), (SERVICE, 53))
            lab.expect(since, [failed("dropped", "rp-filter", evidence__rule__chain="cali-PREROUTING")])


@scripted("kube-proxy's nftables mode drops what is sent to a cluster IP that no Service has", WHOLE_KERNEL, core=True)
def cluster_ips_check(lab: Lab) -> None:
    with running("nftables", [DNS2.address])():
        lab.observe(query(), [answered()], True)
        lab.observe(query(server="10.96.0.77"), [failed("dropped", "no-service-rule", fix=NOT_THE_FIREWALL,
                                                        evidence__rule__chain="cluster-ips-check")], False)


@scripted("with IPVS, Felix drops a pod that it does not know yet, and a mark that names no pod", WHOLE_KERNEL)
def felix_with_ipvs_marks(lab: Lab) -> None:
    with running("ipvs", [DNS2.address])():
        with felix_with_ipvs()():
            lab.observe(query(), [answered()], True)
        with felix_with_ipvs(known=OTHER_PODS)():
            lab.observe(query(), [failed("dropped", "cni-not-ready", evidence__comment=has("Unknown endpoint"),
                                         evidence__link__device=CLIENT.veth)], False)
        with felix_with_ipvs(dispatched=OTHER_PODS)():
            lab.observe(query(), [failed("dropped", "firewall-rule", evidence__chain="cali-from-endpoint-mark",
                                         fix=has("iptablesMarkMask"))], False)


broken("network-policy-kube-router-2.11", "kube-router 2.11 rejects what neither of two policies allows",
       kube_router_2_11(CLIENT), query(),
       failed("dropped", "network-policy", evidence__policy__policies=["shop/only-https", "shop/deny-all"],
              evidence__policy__direction="egress"))
