"""Every benchmark, each in a process of its own. Prints Markdown."""

import subprocess
import sys
from pathlib import Path

for name in (
    *(
        "update",
        "descent",
        "solving",
        "cutest",
        "functions",
        "constraints",
        "commands",
        "page",
        "regression",
        "families",
    ),
    *("curves", "cluster", "torch_step", "side_roads", "memory"),
):
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
