"""Usage: python3 -m tests.drop_table [GLOB]"""

import sys

from ..functions import run_tests
from . import checks

sys.exit(run_tests("drop-table", [checks]))
