"""`dnstrace top`, in tmux."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from ..cluster import DNS2, LOCAL_SERVICE, WEB
from ..scenario import Lab, scripted
from ..system import STATE, run, wait_for
from ..traffic import identifiers, in_turn, probe, query
from .check import PODS
from .incidents import AUDIT


class Terminal:
    def __init__(self) -> None:
        # The last server may not have ended yet.
        self.socket = STATE / f"tmux{next(identifiers)}"

    def tmux(self, words: str) -> str:
        return run("node1", f"tmux -S {self.socket} -f /dev/null {words}")

    def press(self, keys: str) -> None:
        self.tmux(f"send-keys {keys}")

    def wait_for(self, *texts: str) -> str:
        screen = [""]

        def shows_them() -> bool:
            screen[0] = self.tmux("capture-pane -p")
            return all(each in screen[0] for each in texts)
        try:
            wait_for(shows_them, str(texts), 60, 0.3)
        except AssertionError as error:
            raise AssertionError(f"{error} on this screen:\n{screen[0]}") from None
        return screen[0]

    def state(self) -> str:
        """dash does not mend the modes after a program, as bash would."""
        terminal, flags = self.tmux("display -p '#{pane_tty} #{alternate_on},#{cursor_flag},#{keypad_cursor_flag}'").split()
        return flags + run(None, f"stty -g -F {terminal}")


@contextmanager
def running_top(lab: Lab) -> Iterator[Terminal]:
    terminal = Terminal()
    terminal.tmux("new-session -d -x 100 -y 24 dash")
    try:
        before = terminal.state()
        terminal.press(f"'{lab.binary} top --attach {lab.attach} --timeout 2s; echo status $?' Enter")
        terminal.wait_for("NO INCIDENTS")
        assert terminal.state() != before
        yield terminal
        terminal.wait_for("status ")
        wait_for(lambda: terminal.state() == before, "the terminal to be as it was", 10, 0.3)
    finally:
        terminal.tmux("kill-server")


@scripted("top shows an incident, its path on Enter and its end, and leaves the terminal as it was")
def top(lab: Lab) -> None:
    healthy = in_turn(query(WEB.name, LOCAL_SERVICE), query(server=LOCAL_SERVICE), probe())
    with PODS(), running_top(lab) as terminal:
        assert healthy() and query()()
        with AUDIT():
            assert not in_turn(query(patience=0.1), query(WEB.name, patience=0.1), query(patience=0.1))() and healthy()
            screen = terminal.wait_for("1 firewall-rule", "8 queries, 2 probes", "shop/cart", "default/web", f"{DNS2.address}:53")
            assert screen.index("INCIDENT") < screen.index("POD") < screen.index("BACKEND"), screen
            lab.narrate("\n" + terminal.tmux("capture-pane -p -e"))
            terminal.press("Enter")
            terminal.wait_for('"audit 4471"', "x dropped in", "Esc back")
            terminal.tmux("resize-window -x 60 -y 12")
            terminal.press("Escape")
            terminal.wait_for("INCIDENT", "BACKEND", "q quit")
            terminal.tmux("resize-window -x 100 -y 40")
        assert query()()
        terminal.wait_for("ended", "mended after ruleset changed")
        terminal.press("Down Enter")
        terminal.wait_for("DROPPED", "Esc back")
        terminal.press("q")
        terminal.wait_for("incident 1: firewall-rule", "status 0")


@scripted("top leaves the terminal as it was when it is interrupted, crashes or is killed", stress=True)
def top_killed(lab: Lab) -> None:
    for number, status in ((signal.SIGINT, 0), (signal.SIGSEGV, 139), (signal.SIGKILL, 137)):
        with running_top(lab) as terminal:
            run(None, f"pkill -{number:d} --oldest -f '^{lab.binary} top'")
            terminal.wait_for(f"status {status}")
