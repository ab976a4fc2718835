import gc
import json
import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads spin while the other worker runs
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # and so do PyTorch's

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"


def pytest_collection_finish():
    """The collector need not search PyTorch's and pytest's objects again and again."""
    gc.freeze()


@pytest.fixture(scope="session")
def reference():
    """The folder of problems with published answers, which is not part of the project."""
    if not REFERENCE.is_dir():
        pytest.skip(f"the reference problems are not at {REFERENCE}")
    return REFERENCE


@pytest.fixture(scope="session")
def mgh(reference):
    return json.loads((reference / "mgh.json").read_text())


@pytest.fixture
def thalweg_command():
    """Runs the command in this process, and returns its exit status and both outputs."""
    from click.testing import CliRunner

    from thalweg.cli import app

    def run(*arguments):
        result = CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)
        return result.exit_code, result.stdout, result.stderr

    return run
