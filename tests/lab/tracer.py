"""Runs dnstrace and reads what it prints."""

import http.client
import itertools
import json
import re
import signal
import subprocess
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from .system import STATE, inside, wait_for

Record = dict[str, Any]
numbers = itertools.count()
SUMMARY = re.compile(rb'"type":"summary".*\n|events? lost\n')
METRICS_ADDRESS = "127.0.0.1:9753"


def scrape_metrics() -> str:
    with inside("node1"):
        connection = http.client.HTTPConnection(METRICS_ADDRESS, timeout=60)
        connection.request("GET", "/metrics")
    return connection.getresponse().read().decode()


def start_of(record: Record) -> float:
    return datetime.fromisoformat(record["time"]).timestamp()


class Tracer:
    """A trace in the background. Its results go to a file, unless `output` says otherwise."""

    ending: list["Tracer"] = []

    def __init__(self, command: Sequence[str], netns: str | None, output: IO[Any] | int | None = None) -> None:
        stem = STATE / f"trace{next(numbers)}"
        self.results, self.log, ready = (Path(f"{stem}.{suffix}") for suffix in ("out", "log", "ready"))
        ready.unlink(missing_ok=True)
        self.offset = 0
        self.on_screen = output is not None
        self.companion: Tracer | None = None  # ends with this one
        self.unclaimed: list[Record] = []
        with inside(netns), self.results.open("w") as results, self.log.open("w") as log:
            self.process = subprocess.Popen([*command, "--ready-file", ready], stdout=output or results, stderr=log)
        wait_for(lambda: ready.exists() or self.process.poll() is not None, "dnstrace to be ready", 120)
        assert ready.exists(), f"dnstrace ended with {self.process.returncode}: {self.log.read_text()}"

    def __enter__(self) -> "Tracer":
        return self

    def __exit__(self, *error: object) -> None:
        if self.process.poll() is None and self not in self.ending:
            self.process.send_signal(signal.SIGCONT)
            self.finish()

    def finish(self) -> None:
        """Waits only for the summary. The kernel takes seconds to remove the hooks, and the next test need not wait."""
        if self.on_screen or self.companion:
            self.stop()
            return
        self.process.send_signal(signal.SIGINT)
        self.ending.append(self)
        wait_for(lambda: SUMMARY.search(self.results.read_bytes()[-65536:]) or self.process.poll() is not None, "the summary", 60)

    @classmethod
    def wait_for_all(cls) -> None:
        while cls.ending:
            tracer = cls.ending.pop()
            assert tracer.process.wait(60) in (0, 1, 4), f"dnstrace ended badly: {tracer.log.read_text()}"

    def read(self) -> None:
        with self.results.open("rb") as results:
            results.seek(self.offset)
            lines = results.read().split(b"\n")[:-1]
        self.offset += sum(len(line) + 1 for line in lines)
        self.unclaimed += map(json.loads, lines)

    def exchanges(self, count: int, since: float, patience: float = 10) -> list[Record]:
        """Waits for that many exchanges that began after `since`, and returns all such, oldest first."""
        deadline = time.monotonic() + patience
        while True:
            self.read()
            found = [each for each in self.unclaimed if each["type"] == "exchange" and start_of(each) >= since]
            if len(found) >= count or time.monotonic() > deadline:
                self.unclaimed = [each for each in self.unclaimed if each["type"] != "exchange" or start_of(each) < since]
                return sorted(found, key=lambda each: (start_of(each), each["id"]))
            assert self.process.poll() is None, f"dnstrace ended with {self.process.returncode}: {self.log.read_text()}"
            time.sleep(0.03)

    def record(self, since: float, **fields: str) -> Record:
        """Waits for a record whose fields hold these texts, and leaves it unclaimed."""
        def matches() -> list[Record]:
            self.read()
            return [each for each in self.unclaimed
                    if start_of(each) >= since and all(text in str(each.get(name)) for name, text in fields.items())]
        wait_for(matches, f"a record with {fields}")
        return matches()[0]

    def incident_of(self, failures: Sequence[Record]) -> Record:
        """The one incident that all those exchanges belong to, as its latest record has it."""
        def latest(number: int) -> Record:
            def found() -> list[Record]:
                self.read()
                return [each for each in self.unclaimed if each["type"] == "incident" and each["id"] == number]
            wait_for(found, f"incident {number}")
            return latest(found()[-1]["merged_into"]) if found()[-1]["merged_into"] else found()[-1]
        incidents = {each["id"]: each for each in (latest(failure["incident"]) for failure in failures)}
        assert len(incidents) == 1, "\n".join(map(json.dumps, incidents.values()))
        return incidents.popitem()[1]

    def stop(self, number: signal.Signals = signal.SIGINT) -> int:
        if self.companion and self.companion.process.poll() is None:
            self.companion.stop()
        self.process.send_signal(number)
        return self.process.wait(60)

    def summary(self) -> Record:
        """Ends the trace."""
        self.finish()
        self.read()
        summary = self.unclaimed.pop()
        assert summary["type"] == "summary", summary
        return summary
