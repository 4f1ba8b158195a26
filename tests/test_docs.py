"""The commands and code in the docs run, and the references are complete."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from support import ROOT, command, finish, start, summary_of

from harness.cli.hydra_edge import compose_config
from harness.config import Config, flatten, plain
from harness.metrics.definitions import METRICS
from harness.objectives.loss import LOSSES
from harness.review.audits.finding import AUDITS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(python|yaml|sh)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
# The pages of a group run in order in one folder, as the later ones continue the first.
EXAMPLES = [
    ("guide.md", "review.md", "model-labels.md", "deploying.md"),
    ("clicks.md",),
    ("sweeps.md",),
    ("metrics.md",),
    ("python.md",),
    ("objectives.md",),
    ("../README.md",),
]


def text_of(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("pages", EXAMPLES, ids=lambda pages: pages[0])
def test_examples_run(pages, here, shared_store):
    namespace, blocks = {}, [block for page in pages for block in BLOCK.findall(text_of(page))]
    for language, title, body in blocks:
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(body)
        elif language == "python":
            exec(body, namespace)
        else:
            for line in (line for line in body.splitlines() if line.startswith("python -m harness")):
                finish(start(*shlex.split(line, comments=True)[3:]))
    assert blocks


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_hold(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_references_are_complete():
    keys = flatten(OmegaConf.to_container(OmegaConf.load(ROOT / "conf/config.yaml")))
    keys = [key for key in keys if not key.startswith(("defaults", "hydra", "objective.name"))]
    for page, names in (("keys.md", keys), ("objectives.md", LOSSES)):
        assert [name for name in names if f"`{name}`" not in text_of(page)] == []


def test_the_docs_name_only_metrics_and_flags_that_exist_and_each_of_those_is_described():
    tables = {"metrics.md": {*METRICS, "calibration_error"}, "flags.md": set(AUDITS)}
    for page, known in tables.items():
        first_table = text_of(page).split("\n\n|")[1]
        named = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.+?)\|", first_table.split("\n\n")[0], re.MULTILINE)))
        assert len(named) >= 10 and set(named) <= known
    assert all(definition.formula.__doc__ for definition in METRICS.values())
    assert all(sys.modules[audit.__module__].__doc__ for audit in AUDITS.values())


def test_the_yaml_and_the_typed_defaults_agree():
    composed, typed = (flatten(plain(config)) for config in (compose_config([]), Config()))
    assert {key: value for key, value in composed.items() if value is not None or key in typed} == typed


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "conf/experiment").iterdir()))
def test_saved_sweeps_plan_without_skipping(name, here, capsys):
    fewer = ["pairs=all,hard"] * (name == "study")  # Hydra takes a minute over all 375; `pairs` plans the rest
    assert command("check", f"+experiment={name}", *fewer) == 0
    skipped = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Skipped")]
    assert [line for line in skipped if not (name == "study" and "objective=builtin" in line)] == []


def test_the_tour_catches_the_usual_evaluation(here, shared_store):
    finish(start("+experiment=tour", "name=tour"))
    summary = summary_of("tour")
    true = {run["name"]: run["metrics"]["ndcg@10:true"] for run in summary["runs"]}
    usual = max(summary["runs"], key=lambda run: run["metrics"]["ndcg@10"])["name"]
    assert true[summary["verdict"]["winner"]] > max(true.values()) - 0.01 > true[usual]
    assert summary["verdict"]["outcome"] == "better" and true[summary["verdict"]["winner"]] > true["incumbent"]
    assert len(Path("reports/tour/report.md").read_text(encoding="utf-8").splitlines()) <= 200


def test_help_loads_no_library():
    script = "import sys; from harness.__main__ import main; main(['--help']); assert 'numpy' not in sys.modules"
    assert (
        "evaluate QRELS"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )
