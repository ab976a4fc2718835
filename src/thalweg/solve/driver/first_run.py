"""A small first run does not wait for the compiler.

The driver is Python before it is machine code, and on short vectors both give the same bits. So
while another process compiles it, the run goes ahead as Python, a turn at a time.
"""

import itertools

from thalweg.native.kernels import SHORT
from thalweg.solve.driver.loop import drive
from thalweg.solve.driver.state import Run

_runs = itertools.count()


def go(run: Run) -> None:
    """Drive the run to its end. A process that makes a second run will want machine code."""
    if next(_runs) or len(run.here.x) >= SHORT or not drive.compile_aside(Run):
        drive(run)
        return
    run.stepwise = True
    try:
        drive.interpret(run, 0)
        while run.midway and drive.is_compiling(Run):
            drive.interpret(run, 0)
        run.stepwise = False
        if run.midway:
            drive(run)
    finally:
        run.stepwise = run.midway = False
