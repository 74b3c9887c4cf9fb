"""The policy chains of Calico and kube-router, and Calico's BGP, rebuilt from their documented layouts."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from .cluster import PODS, Pod
from .faults import Fault, iptables, nft
from .system import STATE, inside, ip

END_OF_TIER = "End of tier default. Drop if no policies passed packet"
POLICY = "shop/knp.default.only-https"
ACCEPT_MARK, DROP_MARK = "0x10000/0x10000", "0x40000/0x40000"
LOCAL_PODS = tuple(pod for pod in PODS if pod.node == 1)


def comment(words: str = "") -> str:
    return '-m comment --comment "cali:Zx81oQp0aBcDeFgH"' + (f' -m comment --comment "{words}"' if words else "")


def endpoint_chain(chain: str, policy: str | None) -> list[str]:
    lines = [f":{chain} -", f"-A {chain} -m conntrack --ctstate RELATED,ESTABLISHED {comment()} -j ACCEPT",
             f"-A {chain} -m conntrack --ctstate INVALID {comment()} -j DROP", f"-A {chain} -j MARK --set-xmark 0/0x70000",
             f"-A {chain} -p udp -m multiport --dports 4789 {comment('Drop VXLAN encapped packets')} -j DROP"]
    if policy:
        lines += [f"-A {chain} -m mark --mark 0/0x20000 {comment()} -j {policy}",
                  f"-A {chain} -m mark --mark {ACCEPT_MARK} -j RETURN",
                  f"-A {chain} -m mark --mark 0/0x20000 {comment(END_OF_TIER)} -j DROP"]
    return [*lines, f"-A {chain} -j cali-pro-kns.shop", f"-A {chain} -m mark --mark {ACCEPT_MARK} -j RETURN",
            f"-A {chain} {comment('Drop if no profiles matched')} -j DROP"]


def felix(egress: Pod | None = None, ingress: Pod | None = None, deny: bool = False, known: tuple[Pod, ...] = LOCAL_PODS,
          program: str = "iptables-nft") -> Fault:
    """Felix's filter table on node1. The policy allows only TCP 443; with `deny` it also denies UDP outright."""
    lines = [":cali-FORWARD -", ":cali-pro-kns.shop -", "-A FORWARD -j cali-FORWARD",
             f"-A cali-pro-kns.shop -j MARK --set-xmark {ACCEPT_MARK}"]
    for way, flag, stem, selected, side in (("from", "-i", "fw", egress, "egress"), ("to", "-o", "tw", ingress, "ingress")):
        dispatch, policy = f"cali-{way}-wl-dispatch", f"cali-p{'o' if way == 'from' else 'i'}-_u2qOdVZQ1x7hKc9tLm3"
        lines += [f":{dispatch} -", f":{policy} -", f"-A cali-FORWARD {flag} cali+ -j {dispatch}",
                  f"-A {policy} -p tcp --dport 443 {comment(f'Policy {POLICY} {side}')} -j MARK --set-xmark {ACCEPT_MARK}"]
        if deny:
            lines += [f"-A {policy} -p udp -j MARK --set-xmark {DROP_MARK}",
                      f"-A {policy} -m mark --mark {DROP_MARK} {comment()} -j DROP"]
        for pod in known:
            chain = f"cali-{stem}-{pod.veth}"
            lines += [*endpoint_chain(chain, policy if pod == selected else None), f"-A {dispatch} {flag} {pod.veth} -g {chain}"]
        lines.append(f"-A {dispatch} {comment('Unknown interface')} -j DROP")
    return iptables("node1", *lines, program=program)


def felix_nftables(egress: Pod) -> Fault:
    return nft("node1", "ip calico", f"""
        chain filter-cali-po-_u2qOdVZQ1x7hKc9tLm3 {{ tcp dport 443 counter accept comment "cali:Zx81; Policy {POLICY} egress"; }}
        chain filter-cali-fw-{egress.veth} {{
            ct state related,established counter accept
            counter jump filter-cali-po-_u2qOdVZQ1x7hKc9tLm3
            meta mark & 0x20000 == 0 counter drop comment "cali:Zx82; {END_OF_TIER}"
        }}
        chain filter-FORWARD {{ type filter hook forward priority 0
            iifname vmap {{ "{egress.veth}" : goto filter-cali-fw-{egress.veth} }}
        }}""")


def kube_router(pod: Pod) -> Fault:
    chain, policy = "KUBE-POD-FW-JK4OMVXHD3YI7FZE", "KUBE-NWPLCY-5VXQ2TSB6N7LPAEC"
    return iptables(
        "node1", f":{chain} -", f":{policy} -", f"-A FORWARD -s {pod.address} -j {chain}", f"-A {chain} -j {policy}",
        f'-A {policy} -p tcp --dport 443 -m comment --comment "rule to ACCEPT traffic by policy name only-https" -j ACCEPT',
        f'-A {chain} -m comment --comment "rule to REJECT traffic destined for POD name:{pod.name}" '
        f'-m mark ! --mark {ACCEPT_MARK} -j REJECT')


def kube_router_2_11(pod: Pod) -> Fault:
    """Short comments, and chains that all pods share beside those of the policies."""
    chain, policy, empty = "KUBE-POD-FW-JK4OMVXHD3YI7FZE", "KUBE-NWPLCY-5VXQ2TSB6N7LPAEC", "KUBE-NWPLCY-AAQ2TSB6N7LPAECX"
    return iptables(
        "node1", *(f":{each} -" for each in (chain, policy, empty, "KUBE-NWPLCY-COMMON", "KUBE-NWPLCY-DEFAULT")),
        f"-A FORWARD -s {pod.address} -j {chain}", f"-A {chain} -j KUBE-NWPLCY-COMMON",
        "-A KUBE-NWPLCY-COMMON -m conntrack --ctstate INVALID -j DROP",
        f'-A {chain} -m comment --comment "shop/only-https policy" -j {policy}',
        f'-A {chain} -m comment --comment "shop/deny-all policy" -j {empty}',
        f'-A {policy} -p tcp --dport 443 -m comment --comment "shop/only-https egress any" -j MARK --set-xmark {ACCEPT_MARK}',
        f'-A {chain} -m comment --comment "shop/{pod.name} reject" -m mark ! --mark {ACCEPT_MARK} -j REJECT')


@contextmanager
def bird(node: int) -> Iterator[None]:
    """Real BIRD, which announces the node's block to the other node. Its routes stay when it ends."""
    other, name = 3 - node, f"node{node}"
    (STATE / f"{name}.conf").write_text(f"""
        router id 192.0.2.1{node};
        protocol device {{}}
        protocol static {{ ipv4; route 10.244.{node}.0/24 blackhole; }}
        protocol kernel {{ persist; metric 0; ipv4 {{ export all; }}; }}
        protocol bgp {{
            local 192.0.2.1{node} as 64512; neighbor 192.0.2.1{other} as 64512; direct;
            connect delay time {node}; connect retry time 1;
            ipv4 {{ import all; export where source = RTS_STATIC; }};
        }}""")
    with inside(name):
        daemon = subprocess.Popen(["bird", "-f", "-c", STATE / f"{name}.conf", "-s", STATE / f"{name}.ctl"])
    try:
        yield
    finally:
        daemon.kill()
        daemon.wait()
        ip(name, f"route replace 10.244.{other}.0/24 via 192.0.2.1{other} proto bird")


def felix_reverse_path(program: str = "iptables-nft") -> Fault:
    """Felix's raw table, which marks what comes from a pod and drops it unless the route back leads to the same veth."""
    return iptables(
        "node1", ":cali-PREROUTING -", f"-A PREROUTING {comment()} -j cali-PREROUTING",
        f"-A cali-PREROUTING {comment()} -j MARK --set-xmark 0/0xf0000",
        f"-A cali-PREROUTING -i cali+ {comment()} -j MARK --set-xmark 0x40000/0x40000",
        f"-A cali-PREROUTING {comment()} -m mark --mark 0x40000/0x40000 -m rpfilter --validmark --invert -j DROP",
        table="raw", program=program)


FELIX_NFTABLES_REVERSE_PATH = nft("node1", "ip calico", """
    chain raw-cali-PREROUTING { iifname "cali*" meta mark set meta mark | 0x40000
                                meta mark & 0x40000 == 0x40000 fib saddr . mark . iif oif 0 counter drop comment "cali:Zx83;"; }
    chain raw-PREROUTING { type filter hook prerouting priority -300; jump raw-cali-PREROUTING; }""")


def felix_with_ipvs(known: tuple[Pod, ...] = LOCAL_PODS, dispatched: tuple[Pod, ...] = LOCAL_PODS) -> Fault:
    """IPVS takes a packet in through INPUT and out through OUTPUT, so Felix carries the pod across in a mark."""
    marks = {pod: f"{number << 20:#x}/0xfff00000" for number, pod in enumerate(LOCAL_PODS, 2)}
    return iptables(
        "node1", ":cali-set-endpoint-mark -", ":cali-from-endpoint-mark -", *(f":cali-sm-{pod.veth} -" for pod in known),
        f"-A INPUT -p udp --dport 53 {comment()} -j cali-set-endpoint-mark",
        f"-A OUTPUT -m mark ! --mark 0/0xfff00000 {comment()} -j cali-from-endpoint-mark",
        *(f"-A cali-sm-{pod.veth} -j MARK --set-xmark {marks[pod]}" for pod in known),
        *(f"-A cali-set-endpoint-mark -i {pod.veth} -g cali-sm-{pod.veth}" for pod in known),
        f"-A cali-set-endpoint-mark -i cali+ {comment('Unknown endpoint')} -j DROP",
        *(f"-A cali-from-endpoint-mark -m mark --mark {marks[pod]} -j RETURN" for pod in dispatched),
        f"-A cali-from-endpoint-mark {comment('Unknown interface')} -j DROP")
