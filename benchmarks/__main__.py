"""Times every feature through every interface. docs/figures.md holds what this prints."""

import os
import subprocess
import sys

TIMINGS = (
    *("engine", "limits", "pages", "churn", "analysis", "api", "commands"),
    *("imports", "large_files", "stateless", "sources", "lab", "outcomes"),
)

for name in TIMINGS:
    print(f"## {name}\n", flush=True)
    # A process each, so that none inherits another's memory; one thread, as in a worker.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=environment, check=True)
