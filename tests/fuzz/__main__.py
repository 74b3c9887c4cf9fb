import sys
from pathlib import Path

from ..reports.samples import NODE1, WHOLE, blocks_in

for sample in (NODE1, WHOLE):
    for number, block in enumerate(blocks_in(sample)):
        Path(sys.argv[1], f"{sample.stem}-{number}").write_bytes(block)
