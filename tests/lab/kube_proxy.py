"""The rules that kube-proxy writes on node1 for one Service, in each of its modes."""

from base64 import b32encode
from hashlib import sha256

from .cluster import MASQUERADE, SERVICE, restore_node1_nat
from .faults import Fault, change
from .system import ip, run, sysctl

SERVICE_NAME = "kube-system/kube-dns"
# With IPVS the node asks from the Service's own address.
MASQUERADE_HOST = f"-A POSTROUTING -s {SERVICE} -j MASQUERADE"
PORT_NAMES = {"udp": "dns", "tcp": "dns-tcp"}
# "nftables-inline" is the newer layout, in which a Service's chain does the DNAT itself.
MODES = ("iptables", "legacy", "nftables", "nftables-inline", "ipvs")


def digest(text: str, length: int = 16) -> str:
    return b32encode(sha256(text.encode()).digest()).decode()[:length]


def iptables_service(name: str, address: str, protocol: str, port: int, backends: list[str]) -> list[str]:
    chain = f"KUBE-SVC-{digest(name + protocol)}"
    match = f'-d {address} -p {protocol} -m comment --comment "{name} cluster IP" -m {protocol} --dport {port}'
    lines = [f":{chain} -", f"-A KUBE-SERVICES {match} -j {chain}", f"-A {chain} ! -s 10.244.0.0/16 {match} -j KUBE-MARK-MASQ"]
    for left, backend in zip(range(len(backends), 0, -1), backends):
        endpoint = f"KUBE-SEP-{digest(f'{name}{protocol}{backend}:{port}')}"
        share = f"-m statistic --mode random --probability {1 / left}" if left > 1 else ""
        lines += [f":{endpoint} -", f'-A {chain} -m comment --comment "{name} -> {backend}:{port}" {share} -j {endpoint}',
                  f'-A {endpoint} -s {backend} -m comment --comment "{name}" -j KUBE-MARK-MASQ',
                  f'-A {endpoint} -p {protocol} -m comment --comment "{name}" -j DNAT --to-destination {backend}:{port}']
    return lines


def iptables_rules(backends: list[str], others: int = 0) -> str:
    nat = [":KUBE-SERVICES -", ":KUBE-MARK-MASQ -", ":KUBE-POSTROUTING -", "-A PREROUTING -j KUBE-SERVICES",
           "-A OUTPUT -j KUBE-SERVICES", "-A POSTROUTING -j KUBE-POSTROUTING", "-A KUBE-MARK-MASQ -j MARK --or-mark 0x4000",
           "-A KUBE-POSTROUTING -m mark ! --mark 0x4000/0x4000 -j RETURN", "-A KUBE-POSTROUTING -j MARK --xor-mark 0x4000",
           "-A KUBE-POSTROUTING -j MASQUERADE --random-fully", MASQUERADE]
    for other in range(others):
        nat += iptables_service(f"shop/web{other}:http", f"10.97.{other // 250}.{other % 250 + 1}", "tcp", 80, ["10.244.2.80"])
    refusals = [":KUBE-SERVICES -", *(f"-A {hook} -m conntrack --ctstate NEW -j KUBE-SERVICES" for hook in ("FORWARD", "OUTPUT")),
                '-A KUBE-SERVICES -d 10.96.0.99 -p udp -m comment --comment "shop/idle has no endpoints" --dport 53 -j REJECT']
    for protocol, port_name in PORT_NAMES.items():
        name = f"{SERVICE_NAME}:{port_name}"
        if backends:
            nat += iptables_service(name, SERVICE, protocol, 53, backends)
        else:
            refusals.append(f'-A KUBE-SERVICES -d {SERVICE} -p {protocol} --dport 53 '
                            f'-m comment --comment "{name} has no endpoints" -j REJECT')
    return "\n".join(["*nat", *nat, "COMMIT", "*filter", *refusals, "COMMIT", ""])


def nftables_rules(backends: list[str], inline: bool) -> str:
    def chain_name(kind: str, rest: str) -> str:
        return f"{kind}-{digest(rest, 8)}-{rest}"

    chains, elements = [], []
    for protocol, port_name in PORT_NAMES.items():
        port, key = f"{SERVICE_NAME}/{protocol}/{port_name}", f"{SERVICE} . {protocol} . 53"
        if not backends:
            elements.append(f'no-endpoint-services {{ {key} comment "{SERVICE_NAME}:{port_name}" : goto reject-chain }}')
            continue
        endpoints = {chain_name("endpoint", f"{port}__{each}/53"): each for each in backends}
        if inline:
            choices = ", ".join(f"{place} : {each} . 53" for place, each in enumerate(backends))
            choice = f"meta l4proto {protocol} dnat ip addr . port to numgen random mod {len(backends)} map {{ {choices} }}"
        else:
            chains += [f"chain {name} {{ meta l4proto {protocol} dnat to {each}:53; }}" for name, each in endpoints.items()]
            choices = ", ".join(f"{place} : goto {name}" for place, name in enumerate(endpoints))
            choice = f"numgen random mod {len(backends)} vmap {{ {choices} }}"
        chains.append(f"chain {chain_name('service', port)} {{ {choice}; }}")
        elements.append(f"service-ips {{ {key} : goto {chain_name('service', port)} }}")
    lines = ["table ip kube-proxy", "delete table ip kube-proxy", "table ip kube-proxy {",
             *(f"map {name} {{ type ipv4_addr . inet_proto . inet_service : verdict; }}"
               for name in ("service-ips", "no-endpoint-services")),
             "chain reject-chain { reject; }",
             "chain services { ip daddr . meta l4proto . th dport vmap @service-ips; }",
             "chain service-endpoints-check { ip daddr . meta l4proto . th dport vmap @no-endpoint-services; }",
             *(f"chain nat-{hook} {{ type nat hook {hook} priority -100; jump services; }}" for hook in ("prerouting", "output")),
             *(f"chain filter-{hook} {{ type filter hook {hook} priority 0; ct state new jump service-endpoints-check; }}"
               for hook in ("forward", "output")),
             f"set cluster-ips {{ type ipv4_addr; elements = {{ {SERVICE} }}; }}",
             'chain cluster-ips-check { ip daddr @cluster-ips reject comment "Reject traffic to invalid ports of ClusterIPs"',
             '                          ip daddr 10.96.0.0/16 drop comment "Drop traffic to unallocated ClusterIPs"; }',
             "chain filter-forward { ct state new jump cluster-ips-check; }",
             *chains, "}", *(f"add element ip kube-proxy {each}" for each in elements), ""]
    return "\n".join(lines)


def sync(mode: str, backends: list[str]) -> None:
    """Leaves conntrack as it is."""
    if mode.startswith("nftables"):
        run("node1", "nft -f -", nftables_rules(backends, mode.endswith("inline")))
    elif mode == "ipvs":
        lines = [line for flag in "ut" for line in (
            f"-A -{flag} {SERVICE}:53 -s rr", *(f"-a -{flag} {SERVICE}:53 -r {each}:53 -m" for each in backends))]
        run("node1", "ipvsadm -R", "\n".join(["-C", *lines, ""]))
    else:
        run("node1", f"iptables-{'legacy' if mode == 'legacy' else 'nft'}-restore", iptables_rules(backends))


def running(mode: str, backends: list[str]) -> Fault:
    """Replaces the cluster's simple rules."""
    def start() -> None:
        if mode != "iptables":
            run("node1", "iptables-nft-restore", f"*nat\n{MASQUERADE}\n{MASQUERADE_HOST}\nCOMMIT\n")
        if mode == "ipvs":
            ip("node1", f"link add kube-ipvs0 type dummy\naddress add {SERVICE}/32 dev kube-ipvs0")
            sysctl("node1", "net/ipv4/vs/conntrack", "1")
        sync(mode, backends)

    def stop() -> None:
        if mode.startswith("nftables"):
            run("node1", "nft delete table ip kube-proxy")
        elif mode == "ipvs":
            run("node1", "ipvsadm -C")
            ip("node1", "link delete kube-ipvs0")
            # Its entries have no NAT of their own, so a later client with the same port would get no answer.
            run("node1", "conntrack -F")
        else:
            run("node1", f"iptables-{'legacy' if mode == 'legacy' else 'nft'}-restore", "*nat\nCOMMIT\n*filter\nCOMMIT\n")
        restore_node1_nat()
    return change(start, stop)


def endpoints(mode: str, backends: list[str]) -> Fault:
    """For use inside running(), which tidies up."""
    return change(lambda: sync(mode, backends), lambda: None)
