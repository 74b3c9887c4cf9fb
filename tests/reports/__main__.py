"""Usage: python3 -m tests.reports [GLOB]"""

import sys

from ..functions import run_tests
from . import formats, harness, plugin, replay

sys.exit(run_tests("report", (replay, formats, plugin, harness)))
