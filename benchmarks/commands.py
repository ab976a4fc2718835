"""Whole processes with a warm cache, against scripts that do the same with other libraries."""

import compileall
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import Table, once, seconds, shown

import thalweg

THALWEG = str(Path(sys.executable).with_name("thalweg"))
ROSENBROCK = "(1 - x)**2 + 100*(y - x**2)**2"

WITH_SCIPY = f"""
import scipy.optimize, sympy
x, y = sympy.symbols("x y")
f = sympy.sympify("{ROSENBROCK}")
both = sympy.lambdify([(x, y)], (f, [f.diff(x), f.diff(y)]))
print(scipy.optimize.minimize(both, [-1.2, 1], jac=True, method="L-BFGS-B"))
"""
WITH_SYMPY = f"import sympy; print([sympy.sympify('{ROSENBROCK}').diff(v) for v in 'xy'])"
ONE_CONTOUR = """
import matplotlib.pyplot as plt, numpy as np
x, y = np.meshgrid(np.linspace(-2, 2, 200), np.linspace(-1, 3, 200))
plt.contour(x, y, (1 - x)**2 + 100*(y - x**2)**2)
plt.savefig("contour.png")
"""


def main():
    compileall.compile_dir(Path(thalweg.__file__).parent, quiet=1)  # as pip did for the peers
    table, start = Table("Whole processes"), [ROSENBROCK, "--start", "x=-1.2,y=1"]
    with tempfile.TemporaryDirectory() as folder:

        def timed(*command):
            return seconds(
                lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)
            )

        for work, ours, peer, script in [
            ("`minimize`", ["minimize", *start], "SymPy, SciPy", WITH_SCIPY),
            ("`gradient`", ["gradient", ROSENBROCK], "SymPy", WITH_SYMPY),
            (
                "`compare --plot`",
                ["compare", *start, "--plot", "race.png"],
                "one contour plot",
                ONE_CONTOUR,
            ),
        ]:
            table.row(work, timed(THALWEG, *ours), {peer: timed(sys.executable, "-c", script)})
        empty = os.environ | {"THALWEG_CACHE_DIR": str(Path(folder) / "cache")}
        Path(folder, "rows.csv").write_text("t,y\n0,3\n1,1.9\n2,1.1\n3,0.7\n4,0.4\n")
        for work, command in [
            ("`minimize`", ["minimize", *start]),
            ("then `compare`, which waits for the compiler", ["compare", *start]),
            ("then constraints", ["minimize", *start, "--subject-to", "x + y <= 1"]),
            ("then `regress`", ["regress", "rows.csv", "--target", "y"]),
            ("then `fit`", ["fit", "rows.csv", "y ~ a*exp(-k*t)"]),
        ]:
            options = {"cwd": folder, "env": empty, "check": True, "capture_output": True}
            time, _ = once(functools.partial(subprocess.run, [THALWEG, *command], **options))
            print(f"| With an empty cache, {work} | {shown(time)} | | | |")


if __name__ == "__main__":
    main()
