"""network-policy and cni-not-ready."""

from ..calico import END_OF_TIER, LOCAL_PODS, POLICY, felix, felix_nftables, kube_router
from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE
from ..expect import answered, failed, has
from ..faults import together
from ..kube_proxy import running
from ..scenario import Lab, Setup, broken, scripted
from ..traffic import dig, probe, query

FROM_CLIENT = f"cali-fw-{CLIENT.veth}"


def policy(**fields: object) -> dict[str, object]:
    return failed("dropped", "network-policy", evidence__policy__policies=[POLICY]) | fields


broken("network-policy", "the client's egress policy allows only HTTPS",
       given=together(running("iptables", [DNS2.address]), felix()),
       fault=felix(egress=CLIENT), traffic=dig(),
       core=True,
       expect=policy(confidence="observed", evidence__policy__direction="egress", evidence__policy__pod=CLIENT.address,
                     evidence__chain=FROM_CLIENT,
                     evidence__comment=has(END_OF_TIER),
                     evidence__chains=["FORWARD", "cali-FORWARD", "cali-from-wl-dispatch", FROM_CLIENT,
                                       "cali-po-_u2qOdVZQ1x7hKc9tLm3"]))

broken("network-policy-deny", "a policy denies UDP outright", felix(egress=CLIENT, deny=True), query(),
       policy(evidence__chain=has("cali-po-"), explanation=has("denies")))

broken("network-policy-legacy", "the egress policy, in iptables-legacy", given=felix(program="iptables-legacy"),
       fault=felix(egress=CLIENT, program="iptables-legacy"), traffic=query(),
       expect=failed("dropped", "network-policy", confidence="inferred", evidence__engine="legacy", evidence__chain=FROM_CLIENT,
                     evidence__comment=has(END_OF_TIER), evidence__number=7))

broken("network-policy-nftables", "the egress policy, in Calico's nftables mode", felix_nftables(CLIENT), query(),
       policy(evidence__table="calico", evidence__chain=f"filter-{FROM_CLIENT}", evidence__policy__direction="egress"))

broken("network-policy-kube-router", "kube-router rejects what no policy allows", kube_router(CLIENT), query(),
       policy(evidence__policy__policies=["only-https"], evidence__policy__direction="egress", evidence__verdict="reject"))


@scripted("the DNS pod's ingress policy drops queries, while the kubelet's probes still pass", Setup())
def network_policy_ingress(lab: Lab) -> None:
    lab.observe(query(server=LOCAL_SERVICE), [answered()], True)
    with felix(ingress=DNS1)():
        denied = policy(evidence__policy__direction="ingress", evidence__policy__pod=DNS1.address)
        lab.observe(query(server=LOCAL_SERVICE), [denied], False)
        lab.observe(probe(DNS1.address, 53, path=None), [answered(kind="probe")], True)


for suffix, pod in (("", CLIENT), ("-server", DNS1)):
    broken(f"cni-not-ready{suffix}", f"Felix does not know {pod.veth} yet",
           felix(known=tuple(each for each in LOCAL_PODS if each != pod)),
           query(server=LOCAL_SERVICE), core=not suffix,
           expect=failed("dropped", "cni-not-ready", evidence__link__device=pod.veth, evidence__comment=has("Unknown interface")))
