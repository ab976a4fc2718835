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
SAME_RACE = """
import matplotlib.pyplot as plt, numpy as np
f = lambda x, y: (1 - x)**2 + 100*(y - x**2)**2
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 6), dpi=110, layout="constrained")
x, y = np.meshgrid(np.linspace(-1.5, 1.4, 200), np.linspace(-0.5, 1.7, 200))
figure.colorbar(left.contourf(x, y, np.log1p(f(x, y)), 20))
rules = {  # from the gradient, two averages and the count, to the step and the new averages
    "gd": lambda g, m, v, t: (1e-3 * g, m, v),
    "momentum": lambda g, m, v, t: (1e-3 * (m := 0.9*m + g), m, v),
    "nesterov": lambda g, m, v, t: (5e-4 * (g + 0.9*(m := 0.9*m + g)), m, v),
    "adagrad": lambda g, m, v, t: (0.5 * g / np.sqrt(v := v + g*g), m, v),
    "rmsprop": lambda g, m, v, t: (0.003 * g / np.sqrt(v := 0.9*v + 0.1*g*g), m, v),
    "adadelta": lambda g, m, v, t: (
        d := g * np.sqrt((m + 1e-6) / (1e-6 + (v := 0.9*v + 0.1*g*g))), 0.9*m + 0.1*d*d, v),
    "adam": lambda g, m, v, t: (0.1 * (m := 0.9*m + 0.1*g) / (1 - 0.9**t)
        / np.sqrt((v := 0.999*v + 0.001*g*g) / (1 - 0.999**t)), m, v),
}
for name, rule in rules.items():
    path, m, v = [np.array([-1.2, 1])], 0, 0
    for t in range(1, 1001):
        x, y = path[-1].tolist()
        step, m, v = rule(np.array([2*(x - 1) - 400*x*(y - x*x), 200*(y - x*x)]), m, v, t)
        path.append(path[-1] - step)
    assert f(*path[-1]) < f(*path[0]) / 5
    left.plot(*np.transpose(path), label=name)
    right.semilogy(f(*np.transpose(path)))
figure.legend(loc="outside lower center", ncols=7)
figure.savefig("race.png")
"""


def main():
    compileall.compile_dir(Path(thalweg.__file__).parent, quiet=1)  # as pip did for the peers
    table, start = Table("Whole processes"), [ROSENBROCK, "--start", "x=-1.2,y=1"]
    race = ["compare", *start, "--plot", "race.png"]
    with tempfile.TemporaryDirectory() as folder:

        def timed(*command):
            return seconds(
                lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)
            )

        for work, ours, peer, script in [
            ("`minimize`", ["minimize", *start], "SymPy, SciPy", WITH_SCIPY),
            ("`gradient`", ["gradient", ROSENBROCK], "SymPy", WITH_SYMPY),
            ("`compare --plot`", race, "the same race and figure, given the rates", SAME_RACE),
            ("`compare --plot`", race, "one contour plot", ONE_CONTOUR),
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
