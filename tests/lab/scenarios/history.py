"""--history keeps recent incidents, whatever becomes of the tracer or the disk."""

import shutil
import signal
import time
from datetime import datetime
from pathlib import Path

from ..expect import check_record, failed, has
from ..faults import behaves, commands
from ..scenario import Lab, scripted
from ..servers import OUTSIDE_NAME, UPSTREAM
from ..system import STATE, run, wait_for
from ..tracer import Tracer
from ..traffic import query
from ..waking import of_type
from .standby import CUT, DROP, NODE1

DISK = STATE / "disk"
FOLDER, FILLER = DISK / "history", DISK / "filler"
SMALL_DISK = commands("node1", f"mount --mkdir -t tmpfs -o size=2m disk {DISK}", f"umount -l {DISK}")


def fail_once(lab: Lab, tracer: Tracer) -> None:
    with behaves("upstream", "servfail")():
        lab.observe(query(server=UPSTREAM, name=OUTSIDE_NAME), [failed("answered", "server-error")], False, tracer)
    time.sleep(2.5)


def fill(path: Path) -> None:
    run(None, f"dd if=/dev/zero of={path} bs=4k", check=False)


@scripted("a history outlasts SIGKILL, goes on in the room that it set aside on a full disk, and resumes once there is room")
def history_survives(lab: Lab) -> None:
    options = ("--history", str(FOLDER), "--max-size", "1M")
    with SMALL_DISK():
        with lab.standby(*options) as first:
            fill(FILLER)
            fail_once(lab, first)
            first.stop(signal.SIGKILL)
        # Not even the room that it had set aside is left.
        [file] = FOLDER.iterdir()
        run(None, f"truncate -s {file.stat().st_size} {file}")
        fill(DISK / "more")
        with lab.standby(*options) as second:
            fail_once(lab, second)
            assert "the recording has stopped" in second.log.read_text() and lab.report(FOLDER)[-1]["failed"] == 1
            FILLER.unlink()
            wait_for(lambda: "the recording goes on" in second.log.read_text(), "the recording to resume")
            fail_once(lab, second)
            summary = lab.report(FOLDER, "--since", "1h ago")[-1]
            assert second.stop() == 0, second.log.read_text()
    check_record(summary, {"failed": 2, "incidents__cause": "server-error", "blind_spots": has("when dnstrace did not run")})
    check_record(summary, {"blind_spots": has("where its history begins")})
    check_record(summary, {"blind_spots": has("1 exchange that the disk was too slow or too full for")})
    assert not any("older parts" in spot for spot in summary["blind_spots"]), summary
    assert "the recording lacks 1 exchange" in second.log.read_text()


@scripted("a history that cannot set its room aside says so, and does not take what room is left", stress=True)
def history_on_small_disk(lab: Lab) -> None:
    image = STATE / "disk.img"
    run(None, "modprobe loop")
    run(None, f"mkfs.ext4 -q -F {image} 8M")
    with commands("node1", f"mount --mkdir -o loop {image} {DISK}", f"umount -l {DISK}")():
        free = shutil.disk_usage(DISK).free
        with lab.standby("--history", str(FOLDER)) as tracer:
            fail_once(lab, tracer)
            assert "cannot set an eighth of --max-size aside" in tracer.log.read_text()
            assert shutil.disk_usage(DISK).free > free * 0.9
            assert lab.report(FOLDER)[-1]["failed"] == 1


@scripted("a report ends an incident where the trace did, with an answer that came before the failure's verdict")
def history_early_answer(lab: Lab) -> None:
    # One failure waits for its timeout, and the other for a retry.
    for name, fault in (("full", CUT), ("standby", DROP)):
        options = (*NODE1, "--history", str(STATE / name), "--failures-only", "--timeout", "3s")
        with lab.standby(*options) if name == "standby" else lab.trace(*options) as tracer:
            with fault():
                assert not query(patience=0.5)()
            if name == "standby":
                tracer.record(0, type="standby", state="awake")
            assert query()()
            wait_for(lambda: any(each["state"] == "resolved" for each in of_type(tracer, "incident")), "the incident to end")
            [live] = tracer.summary()["incidents"]
        [again] = lab.report(STATE / name)[-1]["incidents"]
        check_record(again, {"ended_by": "answered", "after": live["after"]})
        apart = datetime.fromisoformat(again["ended"]) - datetime.fromisoformat(live["ended"])
        assert abs(apart.total_seconds()) < 0.05, (again, live)
