"""Usage: python3 -m tests.reports [GLOB]"""

import sys

from ..functions import run_tests
from . import formats, harness, names, plugin, replay

sys.exit(run_tests("report", (replay, names, formats, plugin, harness)))
