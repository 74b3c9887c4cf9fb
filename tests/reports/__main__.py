"""Usage: python3 -m tests.reports [GLOB]"""

import fnmatch
import sys
import tempfile
import traceback
from pathlib import Path

from . import formats, plugin, replay


def main() -> int:
    failures = 0
    for module in (replay, formats, plugin):
        for name, test in vars(module).items():
            title = name.replace("test_", "report-").replace("_", "-")
            if not name.startswith("test_") or not fnmatch.fnmatch(title, sys.argv[1] if sys.argv[1:] else "*"):
                continue
            try:
                with tempfile.TemporaryDirectory() as folder:
                    print(f"ok      {title}", test(Path(folder)) or "", flush=True)
            except Exception:
                failures += 1
                print(f"FAILED  {title}", traceback.format_exc(limit=-2), sep="\n", flush=True)
    return 1 if failures else 0


sys.exit(main())
