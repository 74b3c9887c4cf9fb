"""--history keeps recent incidents, whatever becomes of the tracer or the disk."""

import signal
import time
from pathlib import Path

from ..expect import check_record, failed, has
from ..faults import behaves, commands
from ..scenario import Lab, scripted
from ..servers import OUTSIDE_NAME, UPSTREAM
from ..system import STATE, run, wait_for
from ..tracer import Tracer
from ..traffic import query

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
