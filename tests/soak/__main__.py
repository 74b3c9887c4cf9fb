"""The guest's side of tools/soak."""

import itertools
import os
import shutil
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack

from ..lab import cluster
from ..lab.cluster import DNS1, DNS2, LOCAL_SERVICE, WEB, Pod
from ..lab.faults import behaves, dnsmasq_dead, iptables, new_pod, route, together
from ..lab.runner import Runner
from ..lab.runtimes import Sandbox
from ..lab.scenario import RETRY_SECONDS, Lab
from ..lab.scenarios.standby import CUT, NODE1
from ..lab.servers import OUTSIDE_NAME, UPSTREAM
from ..lab.system import STATE, require_lab, resident_mib, wait_for
from ..lab.tracer import METRICS_ADDRESS, Tracer, scrape_metrics
from ..lab.traffic import in_turn, probe, query
from ..lab.waking import asking, attached_links, of_type

FAULTS = [
    ("firewall-rule", iptables("node1", f"-A FORWARD -s {WEB.address} -p udp --dport 53 -j DROP"), query(WEB.name)),
    ("lost-outside", CUT, query(WEB.name)),
    ("blackhole-route", route("node1", f"blackhole {DNS2.address}"), query(WEB.name)),
    ("server-error", behaves("upstream", "servfail"), query(WEB.name, UPSTREAM, OUTSIDE_NAME)),
    ("no-listener", dnsmasq_dead("alt"), query(WEB.name, cluster.ALT_SERVICE))]
FAULTS_BETWEEN_SLEEPS = 4
MOST_GROWTH_MIB, MOST_MORE_FILES = 1, 0


class Soak:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.links_at_rest = attached_links(tracer)
        self.found: Counter[str] = Counter()
        self.pods = 0
        self.samples: list[tuple[float, int]] = []

    def churn(self) -> None:
        pod = Pod(f"job{self.pods}", 1, 100 + self.pods % 100)
        self.pods += 1
        with together(new_pod(pod), Sandbox(f"batch/{pod.name}", pod.name).cni_result(pod.address))():
            assert query(pod.name, LOCAL_SERVICE, patience=20)()
        assert probe(patience=20)()

    def inject(self, number: int) -> None:
        cause, fault, traffic = FAULTS[number % len(FAULTS)]
        began = time.time()
        with fault():
            assert not traffic()
            time.sleep(max(began + RETRY_SECONDS - time.time(), 0))
            assert not traffic()
            records = self.tracer.exchanges(2, began, 30)
        assert [each["cause"] for each in records] == [cause] * 2, records
        assert traffic()
        self.found[cause] += 2

    def sample_asleep(self) -> None:
        def is_asleep() -> bool:
            self.churn()
            return bool(of_type(self.tracer, "standby")[-1]["state"] == "standing-by")
        # Another node's queries would meet the faults, so they come only now.
        with asking(query(DNS2.name, DNS1.address, patience=20)):
            wait_for(is_asleep, "sleep", 600, 2)
            wait_for(lambda: attached_links(self.tracer) == self.links_at_rest, "its hooks to go", 60, 0.5)
        # It then gives its free memory back.
        time.sleep(2)
        pid = self.tracer.process.pid
        self.samples.append((resident_mib(pid, "VmRSS"), len(os.listdir(f"/proc/{pid}/fd"))))
        print(f"{self.found.total() // 2} faults, {self.pods} pods: {self.samples[-1][0]:.2f} MiB, {self.samples[-1][1]} files",
              flush=True)


def keep_asking(done: threading.Event) -> None:
    while not done.wait(0.02):
        in_turn(query(server=LOCAL_SERVICE, patience=20), query(server=LOCAL_SERVICE, name="nobody.cluster.local", patience=20))()


def main() -> None:
    require_lab()
    end = time.monotonic() + float(sys.argv[1]) * 60
    lab = Lab(shutil.copy("build/dnstrace", f"{STATE}/dnstrace"), "auto")
    done = threading.Event()
    with ExitStack() as cleanup:
        cluster.build(cluster.Layout(), cleanup)
        Runner.warm_up(cluster.Layout())
        soak = Soak(cleanup.enter_context(lab.standby(
            *NODE1, "--awake-for", "6s", "--timeout", "4s", "--slow", "4s", "--metrics", METRICS_ADDRESS,
            "--history", f"{STATE}/history", "--max-size", "1M")))
        cleanup.callback(done.set)
        threading.Thread(target=keep_asking, args=(done,)).start()
        for number in itertools.count(1):
            soak.inject(number)
            soak.churn()
            scrape_metrics()
            if number % FAULTS_BETWEEN_SLEEPS == 0:
                soak.sample_asleep()
                if time.monotonic() > end and len(soak.samples) > 2:
                    break
        done.set()
        summary = soak.tracer.summary()
    unexplained = of_type(soak.tracer, "exchange")
    assert summary["causes"] == soak.found and summary["lost_events"] == 0, (unexplained, summary["causes"], soak.found)
    # By the second sample it has met every kind of fault.
    (least_mib, least_files), (mib, files) = soak.samples[1], soak.samples[-1]
    assert mib - least_mib < MOST_GROWTH_MIB and files - least_files <= MOST_MORE_FILES, soak.samples
    print(f"passed: {summary['exchanges']:,} exchanges, and all of {summary['failed']} failures with their causes")


main()
