"""Run every benchmark: `python benchmarks FASHION_FOLDER`."""

import subprocess
import sys
from pathlib import Path

if len(sys.argv) != 2:
    sys.exit(__doc__)
folder = sys.argv[1]
for script, *arguments in (
    ["course.py"],
    ["layers.py"],
    ["steps.py"],
    ["engine.py"],
    ["estimators.py", folder],
    ["checkers.py"],
):
    print(f"\n## {script}\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)
