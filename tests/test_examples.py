"""The examples, and every Python block and command of the manual, run."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    run_example("make_data.py", monkeypatch)
    text, names = page.read_text(), {"__name__": "manual"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.M | re.S):
        exec(compile(block, page.name, "exec"), names)
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S):
        for command in re.findall(r"^thalweg .*", block, re.M):
            subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)
    for link in re.findall(r"\]\(([\w./-]+)[#)]", text):
        assert (page.parent / link).exists()
