"""Peak memory of whole processes, at one size and at ten times that size."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

ROWS = """
select *, 5 * exp(-3 * a) + b + 0.1 * random() as y from (
    select random() a, random() b, random() c, random() d, random() e, random() f from range({})
)
"""
REGRESS = "assert tw.regress(path, 'y').success"
FIT = "assert tw.fit('y ~ p*exp(-k*a) + q*b + r', path).success"
HUBER = "assert tw.fit('y ~ p*exp(-k*a) + q*b + r', path, family='huber').stderr['k'] > 0"
FORMULAS = (
    "for i in range(size): assert tw.minimize(f'(x - {i})^2 + y^2 + cos({i}.5)', [1, 1]).success"
)


def report(work, code, size, path=""):
    script = f"import sys, thalweg as tw; size, path = int(sys.argv[1]), sys.argv[2]\n{code}"
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-c", script, str(size), path])
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    duration, peak = time.perf_counter() - start, usage.ru_maxrss / 1024
    print(f"| {work} | {size:,} | {duration:.1f} s | {peak:.0f} MB |", flush=True)


if __name__ == "__main__":
    print("\n### Memory\n\n| Work | Size | Time | Peak memory |\n|---|---|---|---|")
    for count in (1000, 10_000):
        report("Different formulas, minimised", FORMULAS, count)
    with tempfile.TemporaryDirectory() as folder:
        for rows in (3_000_000, 30_000_000):
            duckdb.sql(ROWS.format(rows)).write_csv(file := f"{folder}/rows.csv")
            gigabytes = f"{Path(file).stat().st_size / 1e9:.1f} GB of CSV"
            report(f"`regress`, {gigabytes}", REGRESS, rows, file)
            report(f"`fit`, {gigabytes}", FIT, rows, file)
            report(f"`fit` by Huber's loss, {gigabytes}", HUBER, rows, file)
