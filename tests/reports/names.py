"""--cluster-file, as people save it."""

import gzip
import json
import subprocess
from pathlib import Path
from typing import Any

from .samples import BINARY, NODE1, report

SECRET = "hunter2"
FAR = "fd00:244:2::9"  # the recording has no name for it


def pod(name: str, address: str, phase: str = "Running", **spec: object) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "Pod",
            "metadata": {"annotations": {"name": "café"}, "name": name, "namespace": "kube-system",
                         "ownerReferences": [{"kind": "ReplicaSet", "name": "owner"}]},
            "spec": {"containers": [{"name": "main", "env": [{"name": "PASSWORD", "value": SECRET}]}], **spec},
            "status": {"phase": phase, "hostIP": "192.0.2.12", "podIP": address, "podIPs": [{"ip": address}]}}


ITEMS = [pod("finished", FAR, "Succeeded"), pod("coredns-far", FAR), pod("successor", "10.244.2.9"),
         pod("agent", "192.0.2.12", hostNetwork=True),
         {"kind": "Service", "metadata": {"name": "kube-dns", "namespace": "kube-system"},
          "spec": {"clusterIPs": ["10.96.0.10"]}},
         {"kind": "Node", "metadata": {"name": "node-b"}, "status": {"addresses": [{"address": "192.0.2.12"}, {"address": "b"}]}}]
TEXT = json.dumps({"apiVersion": "v1", "items": ITEMS, "kind": "List", "metadata": {}}, indent=4, ensure_ascii=False) + "\n"


def named(data: bytes) -> bytes:
    return report(NODE1, "--all", "--cluster-file", "-", stdin=data)


def test_cluster_file_names_what_is_elsewhere(folder: Path) -> None:
    text = named(TEXT.encode()).decode()
    assert f"kube-system/coredns-far [{FAR}]:53" in text and "to kube-system/kube-dns 10.96.0.10:53" in text, text
    assert "via 192.0.2.12 (node node-b)" in text and SECRET not in text, text
    assert "-> kube-system/coredns 10.244.2.9:53" in text, "the name that an address had when it was recorded stands"
    assert b"coredns-far" in report(NODE1, "--cluster-file", "-", "--pod", "coredns-f*", stdin=TEXT.encode())
    claimed_twice = json.dumps([*ITEMS, pod("twin", FAR)]).encode()
    assert b"coredns-far" not in named(claimed_twice) and b"twin" not in named(claimed_twice)


def test_cluster_file_may_be_saved_in_any_usual_way(folder: Path) -> None:
    without_kinds = [{name: value for name, value in each.items() if name != "kind"} for each in ITEMS]
    for same in (TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode("utf-16"), ("\ufeff" + TEXT).encode("utf-16-be"),
                 TEXT.encode("cp1252"), TEXT.strip().encode(), "\n".join(map(json.dumps, ITEMS)).encode(), TEXT.encode() * 2,
                 json.dumps(ITEMS).encode(), json.dumps({"items": without_kinds, "kind": "PodList"}).encode()):
        assert named(same) == named(TEXT.encode()), same[:60]


def test_bad_cluster_file_gets_its_fault_named(folder: Path) -> None:
    for data, fault in ((b"", "is empty"), (b"apiVersion: v1\nitems:\n", "line 1 is not JSON"), (b"{}", "holds no pod"),
                        (gzip.compress(TEXT.encode()), "compressed"), (TEXT.encode()[:900], "ends in the middle"),
                        (TEXT.replace(f'"{SECRET}"', SECRET).encode(), "at line 27, it is not valid JSON"),
                        (TEXT.encode() + b"Warning: v1 Endpoints is deprecated\n", "is not JSON"), (b"[" * 9999, "nests deeper"),
                        (b'{"a": "' + b"x" * (9 << 20), "longer than 8 MiB"), (b'{"kind": "Pod"}', "has no name")):
        done = subprocess.run([BINARY, "report", NODE1, "--cluster-file", "-"], input=data, capture_output=True)
        assert done.returncode == 2 and fault in done.stderr.decode() and SECRET not in done.stderr.decode(), (fault, done.stderr)
    for path, error in ((folder, b"Is a directory"), (folder / "none", b"No such file")):
        assert error in subprocess.run([BINARY, "report", NODE1, "--cluster-file", path], capture_output=True).stderr


def test_cluster_of_150000_pods_loads_in_bounded_memory(folder: Path) -> str:
    template = json.dumps(pod("NAME", "ADDRESS", volumes=[{"name": "x" * 60}] * 12))
    with (folder / "large.json").open("w") as large:
        large.write('{"items": [')
        for each in range(150000):
            address = f"10.{each >> 16}.{each >> 8 & 255}.{each & 255}"
            large.write(template.replace("NAME", f"checkout-7d9f8b6c5-{each}").replace("ADDRESS", address) + ",")
        large.write(json.dumps(ITEMS)[1:] + "}")
    done = subprocess.run(["/usr/bin/time", "-f", "%U %M", BINARY, "report", NODE1, "--all", "--cluster-file",
                           folder / "large.json"], capture_output=True, check=True)
    seconds, peak = done.stderr.split()
    assert done.stdout == named(TEXT.encode()) and int(peak) < 48 << 10, peak
    return f"{(folder / 'large.json').stat().st_size >> 20} MiB in {float(seconds)} s, with a peak of {int(peak) >> 10} MiB"
