"""Usage: python3 -m tests.packages [GLOB]"""

import sys

from ..functions import run_tests
from . import contents, installs

sys.exit(run_tests("package", (contents, installs)))
