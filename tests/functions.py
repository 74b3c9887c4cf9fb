"""Runs tests that are plain functions, each with a folder of its own, and prints the lines that tools/test counts."""

import fnmatch
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType


def run(*command: str | Path, status: int = 0, stdin: bytes = b"", timeout: float = 300) -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout)
    assert done.returncode == status, (command, done.returncode, done.stderr[-3000:], done.stdout[-3000:])
    return done.stdout


def run_tests(prefix: str, modules: Iterable[ModuleType]) -> int:
    """Runs those whose titles fit the program's argument, if it has one."""
    failures = 0
    for module in modules:
        for name, test in vars(module).items():
            title = name.replace("test", prefix, 1).replace("_", "-")
            if not name.startswith("test_") or not fnmatch.fnmatch(title, sys.argv[1] if sys.argv[1:] else "*"):
                continue
            try:
                with tempfile.TemporaryDirectory() as folder:
                    print(f"ok      {title}", test(Path(folder)) or "", flush=True)
            except Exception:
                failures += 1
                print(f"FAILED  {title}", traceback.format_exc(limit=-2), sep="\n", flush=True)
    return 1 if failures else 0
