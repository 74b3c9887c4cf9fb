"""Builds and installs a clone of the last commit, once. CI runs this module early, while a VM leaves a core idle."""

import fcntl
import shutil
import tempfile
from pathlib import Path

from ..functions import run
from .made import commit

FOLDER = Path("build/from-git").resolve()


def build_and_install(source: Path, prefix: Path) -> None:
    """With newer compilers than the usual build's, and with their warnings as errors. Optimising would double its time."""
    run("git", "clone", "--depth=1", Path.cwd().as_uri(), source)
    compiler = run("tools/fetch-gcc", timeout=1800).decode().strip()
    run("cmake", "-S", source, "-B", source / "build", "-DDNSTRACE_WERROR=ON", f"-DCMAKE_CXX_COMPILER={compiler}",
        "-DBPF_CLANG=clang-19", "-DCMAKE_BUILD_TYPE=Unoptimised", "-DCMAKE_LIBRARY_ARCHITECTURE=x86_64-linux-gnu")
    run("cmake", "--build", source / "build", "--parallel", "2", timeout=2400)
    run(source / "build/tests/unit_tests")
    run("cmake", "--install", source / "build", "--prefix", prefix)


def installed_prefix() -> Path:
    """The clone and its build are gone by the time that this returns."""
    prefix = FOLDER / commit()
    with FOLDER.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not prefix.exists():
            shutil.rmtree(FOLDER, ignore_errors=True)
            with tempfile.TemporaryDirectory() as source:
                build_and_install(Path(source), FOLDER / "unfinished")
            (FOLDER / "unfinished").rename(prefix)
    return prefix


if __name__ == "__main__":
    installed_prefix()
