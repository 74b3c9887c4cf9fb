"""The emulated machine itself, on which every other scenario relies."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

from ..scenario import Lab, scripted
from ..system import on_first_cpu, require_own_kernel

ROUNDS = 20


@scripted("the guest lives while one CPU patches the code that the other runs, as attaching a hook does", stress=True)
def emulator_patches_code(_: Lab) -> None:
    require_own_kernel("trace functions")
    instance = Path("/sys/kernel/tracing/instances/lab")
    with ExitStack() as cleanup:
        instance.mkdir()
        cleanup.callback(instance.rmdir)
        (instance / "set_ftrace_filter").write_text("vfs_* ksys_* rw_verify_area security_file_permission")
        load = cleanup.enter_context(subprocess.Popen("taskset 2 dd if=/dev/zero of=/dev/null bs=1".split()))
        cleanup.callback(load.kill)
        cleanup.enter_context(on_first_cpu())
        for tracer in ("function", "nop") * ROUNDS:
            (instance / "current_tracer").write_text(tracer)
            assert (instance / "current_tracer").read_text().strip() == tracer
        assert load.poll() is None
