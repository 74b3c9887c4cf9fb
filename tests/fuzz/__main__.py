"""Usage: python3 -m tests.fuzz FOLDER, which writes each target's seeds to FOLDER/TARGET."""
import sys
from pathlib import Path

from . import binary_seeds, text_seeds

for target, seeds in (binary_seeds.SEEDS | text_seeds.SEEDS).items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)
