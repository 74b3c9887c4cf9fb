"""Seeds for the targets that read text."""
import json

UID = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
ID = "c" * 64
IPV6 = "fd00:0096:0000:0000:0000:0000:0000:0010"

CNI_RESULT = {"containerId": "c", "cniArgs": [["K8S_POD_NAMESPACE", "shop"], ["K8S_POD_NAME", "cart"], ["K8S_POD_UID", "u"]],
              "result": {"interfaces": [{"sandbox": "/run/netns/a"}], "ips": [{"address": "10.244.1.5/24"}]}}
BUNDLE = {"annotations": {"io.kubernetes.cri.sandbox-log-directory": "/var/log/pods/shop_cart_u"},
          "linux": {"namespaces": [{"type": "network", "path": "/run/netns/a"}]},
          "mounts": [{"destination": "/etc/resolv.conf", "source": "/a"}]}

TEXTS = {
    "http": ["GET /ready HTTP/1.1\r\nUser-Agent: kube-probe/1.34\r\n\r\n", "HTTP/1.1 503 Busy\r\n"],
    "resolv-conf": ["\ufeffnameserver 10.0.0.1\r\nnameserver fe80::1%eth0 # ours\ndomain a\n",
                    "search shop.svc.cluster.local svc.cluster.local.\noptions ndots:5 edns0\n"],
    "runtime-json": [json.dumps(CNI_RESULT), json.dumps(BUNDLE)],
    "cluster-file": ['{"items": [{"kind": "Pod", "metadata": {"name": "a", "namespace": "b"}, "status": {"podIP": "10.0.0.1"}}]}',
                     '\ufeff{"kind": "Node", "metadata": {"name": "n"}, "status": {"addresses": [{"address": "fd00::1"}]}} []'],
    "pod-paths": [f"shop_cart_{UID}", f"cart_shop_app-{ID}.log", f"4:cpu:/kubepods/pod{UID}/{ID}\n",
                  f"0::/kubepods-burstable-pod{UID.replace('-', '_')}.slice/crio-{ID}.scope\n"],
    "kubelet": ["clusterDomain: k8s.test.\nclusterDNS:\n- &a 10.0.0.10\n- 'fd00::a'\n- *a\n", '{"clusterDNS": "10.0.0.10"}',
                '--cluster-dns 10.1.0.10,fd00::a # ours\n--cluster_domain="b"\n'],
    "addresses": ["10.0.0.1:80", "[fd00::1]:53", "10.1.5.64/26", "::ffff:10.0.0.1", "fe80::1%eth0", "localhost:9753"],
    "words": ["1.5ms", "1h 30min", "2GiB", "é\u202e\x1b[2J",
              "endpoint-ABCDEFGH-shop/dns/tcp/a__10.0.0.1/53", "shop/dns:a cluster IP"],
    "command-line": [each.replace(" ", "\n") for each in (
        "--duration 1h30m -w x --max-size 1.5G -o JSON --fold -- dig", "--ignore tc-drop:a,b --kind DNS --server [fd00::10]",
        "report - --part 9 --max-skew=2s -n shop --pod a/[b,c]", "check --server fe80::1%eth0 web.shop.", "explain No_Route",
        "trace --port 53,5353 --pod-cidr 10.0.0.0/8 --ring-size 16Mi --probe 10.0.0.1:80 --metrics localhost:1")],
    "proc-net": [f"UDP  0A60000A:0035 rr\n  -> 0AF40109:0035 Masq 1 0 0\nTCP  [{IPV6}]:0035 rr\n",
                 f"UDP 0AF40105 9C40 0A60000A 0035 {IPV6} 0035 UDP 9000000000\n",
                 "Udp: NoPorts InErrors\nUdp: 3 4\nUdp6NoPorts\t5\n",
                 f"sl\n0: 0100007F:0035 00000000:0000 0A 0:0 0:0 0 0 0 123\n1: {'0' * 32}:0035 0:0 07 0:0 0:0 0 0 0 4\n"],
    "proc-stat": ["7 (a) b) S 1 7 7 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 1 0 900000000000 1 2\n"],
    "modules": ["veth 36864 0 - Live 0xffffffffc0000000\nip_vs 1 2 a,b, Loading 0x0\n"],
    "kallsyms": ["ffffffff81000010 T ip_rcv\nffffffff81000000 t __pfx_a\nffffffff80000000 t b.isra.0\t[veth]\n0 D c\n"],
}
SEEDS = {target: [text.encode() for text in texts] for target, texts in TEXTS.items()}
