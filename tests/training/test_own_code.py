"""A loss of the user's own: an edit anywhere in its code makes a new cell, with new machine code."""

import shutil
import subprocess
import sys

import pytest
from support import configure, table

import harness
from harness.training.cell import resolve
from harness.training.own_code import import_own

FILES = {
    "mine/__init__.py": "",
    "mine/loss.py": """
import importlib, json
import numpy
from harness.objectives.pair_loss import PairLoss
from .near import REACH

class Hinge(PairLoss):
    @staticmethod
    def term(gap, setting):
        short = max(REACH - gap, 0.0)
        return short**2, -2 * short, 2.0

    def unused(self):
        from spaced.inner import lazy
        importlib.import_module("by_text")
""",
    "mine/near.py": "from far import REACH\n",
    "far.py": "REACH = 1.0\n",
    "spaced/inner/lazy.py": "import mine.loss\n",
    "by_text.py": "",
    "unrelated.py": "",
}
MODULES = {"mine", "mine.loss", "mine.near", "far", "spaced.inner.lazy", "by_text"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, source in FILES.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    monkeypatch.syspath_prepend(tmp_path / "project")
    yield tmp_path / "project"
    for name in MODULES:
        sys.modules.pop(name, None)


def python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, check=True, capture_output=True, text=True).stdout


def test_an_edit_to_anything_imported_makes_a_new_cell(project):
    data, config = harness.load(table()), configure(objective={"name": "own", "target": "mine.loss.Hinge"})
    for name, source in FILES.items():
        before = resolve(config, data).id
        (project / name).write_text(source + "EDITED = True\n")
        assert (resolve(config, data).id == before) == (name == "unrelated.py"), name


def test_another_process_in_another_folder_agrees(project, tmp_path):
    _, digests = import_own("mine.loss.Hinge")
    assert set(digests) == MODULES
    elsewhere = shutil.copytree(project, tmp_path / "elsewhere")
    code = "from harness.training.own_code import import_own; print(import_own('mine.loss.Hinge')[1])"
    assert python(code, elsewhere).strip() == str(digests)


def test_a_process_that_outlives_an_edit_runs_the_new_code(project):
    for reach in (1.0, 3.25):
        (project / "far.py").write_text(f"REACH = {reach}\n")
        assert import_own("mine.loss.Hinge")[0].term(0.0, 1.0)[0] == reach**2


def test_machine_code_follows_an_imported_constant(project):
    code = (
        "from harness.jit import kernel; from mine.loss import Hinge\n"
        "from harness.objectives.pair_driver import compile_driver\n"
        "print(kernel(Hinge.term)(0.0, 1.0)[0], compile_driver(Hinge.term, None, None, False, True).stats.cache_path)"
    )
    for reach in (1.0, 3.25):
        (project / "far.py").write_text(f"REACH = {reach}\n")
        assert python(code, project).split() == [str(reach**2), "None"]
