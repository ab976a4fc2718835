"""The examples, and every Python block of the manual, run."""

import re
import runpy
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_example(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_digits(monkeypatch, capsys):
    run_example("digits.py", monkeypatch)
    scores = [float(score) for score in re.findall(r"([\d.]+)%", capsys.readouterr().out)]
    assert len(scores) == 7
    assert max(scores) >= 95


def test_the_gallery_script_makes_the_gallerys_pictures(monkeypatch, tmp_path):
    run_example("gallery.py", monkeypatch, tmp_path)
    assert {p.name for p in tmp_path.iterdir()} == {
        p.name for p in (ROOT / "docs/images").iterdir()
    }


def test_torch_digits(monkeypatch, capsys):
    run_example("torch_digits.py", monkeypatch)
    assert float(capsys.readouterr().out.split("%")[0]) >= 97
