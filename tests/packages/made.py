"""What tools/package made."""

from pathlib import Path

from ..functions import run

FOLDER = Path("build/packages").resolve()


def made(pattern: str) -> Path:
    path, = FOLDER.glob(pattern)
    return path


def binary() -> Path:
    return made("dnstrace-*-amd64")


def commit() -> str:
    return run("git", "rev-parse", "HEAD").decode()[:12]
