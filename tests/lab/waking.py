"""Wakes tracers that stand by, and sees them go back to sleep, while clients keep asking."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from .expect import check_record
from .system import run, wait_for
from .tracer import Record, Tracer, start_of
from .traffic import Traffic, query

# Nothing times out or is slow on a busy machine, and a tracer is asleep again as soon as it can be.
RESTLESS = ("--slow", "20s", "--timeout", "20s", "--awake-for", "50ms")


def of_type(tracer: Tracer, kind: str, since: float = 0) -> list[Record]:
    tracer.read()
    return [each for each in tracer.unclaimed if each["type"] == kind and (not since or start_of(each) >= since)]


def await_state(tracer: Tracer, state: str, since: float) -> None:
    wait_for(lambda: any(each["state"] == state for each in of_type(tracer, "standby", since)), f"it to be {state}", 90)


def attached_links(tracer: Tracer) -> int:
    # ls fails if another file is closed as it lists them, and lists the rest all the same.
    return run(None, f"ls -l /proc/{tracer.process.pid}/fd", check=False).count("bpf_link")


@contextmanager
def asking(*clients: Traffic) -> Iterator[Counter[Traffic]]:
    """Repeats each in a thread of its own, and counts its rounds. All must be answered."""
    rounds: Counter[Traffic] = Counter()
    unanswered: list[Traffic] = []
    done = threading.Event()

    def keep_asking(client: Traffic) -> None:
        while not done.wait(0.002):
            rounds[client] += 1
            if not client():
                unanswered.append(client)
    threads = [threading.Thread(target=keep_asking, args=(each,)) for each in clients]
    for thread in threads:
        thread.start()
    try:
        yield rounds
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert not unanswered and all(rounds[each] for each in clients), (unanswered, rounds)


def wake(node: str) -> None:
    """With one exchange, which gets no-listener."""
    assert not query(node, "127.0.0.1")()


def wake_and_sleep(tracers: Mapping[str, Tracer]) -> None:
    """Each is named by its node."""
    since = time.time()
    at_rest = {node: attached_links(tracer) for node, tracer in tracers.items()}
    for node in tracers:
        wake(node)
    for node, tracer in tracers.items():
        await_state(tracer, "standing-by", since)
        wait_for(lambda: attached_links(tracer) <= at_rest[node], "the path's hooks to go", 90, 0.3)


def expect_only_wakings(tracer: Tracer, answered: int, wakings: int) -> None:
    """Ends a trace, which must have counted each answer once and found only what woke it."""
    summary = tracer.summary()
    false = [each for each in of_type(tracer, "exchange") if each["target"]["address"] != "127.0.0.1"]
    assert not false, (len(false), false[0])
    check_record(summary, {"outcomes": dict(+Counter(answered=answered, dropped=wakings)), "lost_events": 0})
