"""Loads resealed mutants of the saved programs: `python tests/fuzz/fuzz_loader.py [count]`."""

import importlib.util
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    sys.path[:0] = map(str, Path(__file__).parents[1:3])
    from export_support.files import fuzz
    from export_support.saved import FOLDER

    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with tempfile.TemporaryDirectory() as folder:
        for source in sorted(FOLDER.glob("*.sg")):
            if importlib.util.find_spec(source.name.partition("-")[0]):
                loaded = fuzz(source, Path(folder, "mutant.sg"), count, seed=1)
                print(f"{source.name}: {count} mutants, {loaded} loaded, {count - loaded} refused")
