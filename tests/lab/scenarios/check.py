"""`dnstrace check`."""

import subprocess
from xml.etree import ElementTree

from ..cluster import CLIENT, DNS1, DNS2, LOCAL_SERVICE, SERVICE, SERVICE6, WEB
from ..expect import has
from ..faults import Fault, behaves, dnsmasq_dead, iptables, nft, sysctl, together, without_route
from ..report import Report
from ..runtimes import Sandbox, file, node_resolver
from ..scenario import Lab, scripted, try_command
from ..servers import BIG_NAME, NAME, OUTSIDE_NAME, UPSTREAM
from ..system import inside, netns_path

PODS = together(Sandbox("shop/cart", CLIENT.name).containerd(), Sandbox("default/web", WEB.name).crio(),
                Sandbox("kube-system/coredns", DNS1.name, f"nameserver {UPSTREAM}").containerd())
WITHOUT_BPF = ("unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh")
DROP_UDP = iptables("node1", f'-A FORWARD -d {DNS2.address} -p udp -m comment --comment "<a> \x1b[2J &" -j DROP')
POLICY = iptables("node1", ":cali-fw-cali-client -", "-A FORWARD -i cali-client -j cali-fw-cali-client",
                  '-A cali-fw-cali-client -m comment --comment "Drop if no policies passed packet" -j DROP')


def run_check(lab: Lab, *options: str, status: int, prefix: tuple[str, ...] = ()) -> str:
    with inside("node1"):
        done = subprocess.run([*prefix, lab.binary, "check", "--attach", lab.attach, *options], capture_output=True, text=True,
                              timeout=120)
    assert done.returncode == status and not done.stderr, done
    return done.stdout


def check(lab: Lab, *options: str, status: int, prefix: tuple[str, ...] = ()) -> Report:
    return Report(run_check(lab, "-o", "json", *options, status=status, prefix=prefix))


@scripted("a healthy node passes, from a sample of its pods, with a bounded number of queries", core=True)
def check_healthy(lab: Lab) -> None:
    with PODS():
        report = check(lab, status=0)
    report.assert_healthy()
    assert len(report.checks()) == 2 * 2 * 2 * 2 + 2, report.text
    assert {each["from"] for each in report.checks()} == {"pod shop/cart", "pod default/web", "the node"}
    assert [report.targets(role=role) for role in ("server", "backend", "probe")] == [
        {f"{SERVICE}:53"}, {f"{DNS2.address}:53"}, {f"{DNS1.address}:53", f"{DNS1.address6}:53"}]
    assert {each["dns"]["name"] for each in report.checks(subject="cluster name")} == {"kubernetes.default.svc.cluster.local"}


@scripted("with --all, a table shows which transport fails")
def check_table(lab: Lab) -> None:
    with PODS(), DROP_UDP():
        text = run_check(lab, "--pod", "shop/cart", "--all", "--timeout", "700ms", status=1, prefix=WITHOUT_BPF)
    assert text.count("udp FAIL  tcp ok") == 4 and text.count("DROPPED") == 4 and "\x1b" not in text, text
    assert "firewall-rule" in text and "4 of 10 checks failed, for one reason" in text, text


@scripted("--netns with --server needs no Kubernetes, and JUnit keeps untrusted text as text")
def check_junit(lab: Lab) -> None:
    with DROP_UDP():
        text = run_check(lab, "--netns", netns_path(CLIENT.name), "--server", SERVICE, "--server", SERVICE6, "-o", "junit",
                         NAME, status=1)
    [suite] = ElementTree.fromstring(text)
    failures = suite.findall("testcase/failure")
    assert (suite.get("tests"), suite.get("failures"), len(failures)) == ("9", "3", 3), text
    assert all(each.get("type") == "firewall-rule" and "<a> \\x1b[2J &" in str(each.text) for each in failures), text


@scripted("a sampled pod's NetworkPolicy is a warning, and a named pod's is a failure")
def check_policy(lab: Lab) -> None:
    with PODS(), POLICY():
        sampled = check(lab, "--timeout", "1s", status=0)
        named = check(lab, "--pod", "cart", status=1, prefix=WITHOUT_BPF)
    assert sampled.checks(status="warning") == sampled.checks(**{"from": "pod shop/cart"}), sampled.text
    sampled.assert_verdicts(sampled.checks(status="warning"), {"cause": "network-policy", "confidence": "observed"})
    named.assert_verdicts(named.checks(role="server"), {"cause": "network-policy", "ignored": False})


@scripted("a name is searched for as the pod would; one that is nowhere fails, and so does one whose upstream is silent",
          verdicts=True)
def check_names(lab: Lab) -> None:
    with PODS(), behaves("upstream", "silent")():
        report = check(lab, "--pod", "shop/cart", "--server", LOCAL_SERVICE, "web", "nope.cluster.local.", OUTSIDE_NAME + ".",
                       status=1)
    with dnsmasq_dead(DNS1.name)():
        pass  # or it would go on asking upstream
    assert [(each["status"], each["addresses"]) for each in report.checks(subject="web")] == [("passed", ["10.96.7.7"])] * 4
    report.assert_verdicts(report.checks(subject="nope.cluster.local."), {"cause": "name-not-found", "confidence": "observed"})
    report.assert_verdicts(report.checks(subject=OUTSIDE_NAME + ".", transport="udp"), {"cause": "server-silent"})
    assert any(each["target"]["address"] == UPSTREAM for each in report.of_type("exchange")), report.text
    lab.causes.add("name-not-found")


@scripted("with no pods it asks the kubelet's DNS address from the node, and says so")
def check_without_pods(lab: Lab) -> None:
    files = (("/var/lib/kubelet/config.yaml", f"clusterDomain: cluster.local\r\nclusterDNS:\r\n- {SERVICE}"),
             ("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/00-k3s-defaults.conf", f"clusterDNS: [{SERVICE}]"),
             ("/var/snap/microk8s/current/args/kubelet", f"# ours\n--cluster-dns={SERVICE}\n"))
    for path, text in files:
        with file(path, text)(), node_resolver(UPSTREAM)():
            report = check(lab, status=0, prefix=WITHOUT_BPF)
        assert report.targets(role="server") == {f"{SERVICE}:53", f"{UPSTREAM}:53"} and report.checks(subject="cluster name")
        assert any("from the node itself" in note for note in report.summary["notes"]), report.summary


@scripted("where BPF cannot load it says so, and infers the verdicts from the node's state", core=True)
def check_without_bpf(lab: Lab) -> None:
    options = ("--pod", "shop/cart", "--server", LOCAL_SERVICE, "--timeout", "700ms", NAME + ".")
    faults: dict[str, Fault] = {
        "firewall-rule": iptables("node1", f"-A FORWARD -d {DNS1.address} -j DROP"),
        "forwarding-off": sysctl("node1", f"net/ipv4/conf/{CLIENT.veth}/forwarding", "0"),
        "blackhole-route": without_route("node1", f"{DNS1.address} dev {DNS1.veth}"),
        "no-listener": dnsmasq_dead(DNS1.name),
        # A match that cannot be judged from outside the kernel is not blamed.
        "kernel-drop": iptables("node1", f"-A FORWARD -d {DNS1.address} -m length --length 1:9999 -j DROP")}
    policies = [iptables("node1", ":FORWARD DROP"), nft("node1", "inet shut", "chain gate { type filter hook forward priority 0; "
                                                                              "policy drop; }")]
    with PODS():
        report = check(lab, *options, status=0, prefix=WITHOUT_BPF)
        assert not report.summary["traced"] and "no BTF" in report.summary["notes"][0], report.summary
        empty = check(lab, *options[:-1], BIG_NAME + ".", status=1, prefix=WITHOUT_BPF)
        empty.assert_verdicts(empty.checks(role="server"), {"cause": "name-not-found", "explanation": has("has no address")})
        for cause, fault in [*faults.items(), *(("firewall-policy", each) for each in policies)]:
            with fault():
                report = check(lab, *options, status=1, prefix=WITHOUT_BPF)
                report.assert_verdicts(report.checks(role="server"), {"cause": cause, "confidence": "inferred", "fix": has(" ")})
                try_command(report.of_type("exchange")[0]["confirm"])
