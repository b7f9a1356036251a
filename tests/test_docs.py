"""The docs' examples and the scripts run as written."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from active_il.cli.main import main
from active_il.experiments.config import Config, read_toml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page):
    text = page.read_text()
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / link).exists()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python" and (file := re.match(r"# (\w+\.py)\n", block)):
            Path(file[1]).write_text(block)
        elif language == "python":
            exec(block, {"__name__": "example"})
        elif language == "toml":
            Path("grid.toml").write_text(block)
            Config.from_mapping({k: v for k, v in read_toml("grid.toml").items() if k != "sweep"})
        elif language == "sh":
            for line in re.findall(r"^active-il (.*)", block, re.MULTILINE):
                assert main(shlex.split(line)) == 0


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("compare_sac.py --quick lander", "runs/*/report.html"),
        ("train_cartpole.py", "runs/*/summary.json"),
        ("reproduce_efd.py --quick", "runs/efd-quick/states_queried.png"),
        ("reproduce_query_option.py --quick cartpole", "runs/*/report.html"),
        ("compare_efd.py --quick traffic", "runs/*/report.html"),
        ("compare_query.py --quick prices", "runs/*/report.html"),
    ],
)
def test_scripts(line, result, monkeypatch):
    script, *arguments = line.split()
    monkeypatch.syspath_prepend(ROOT / "scripts")
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(str(ROOT / "scripts" / script), run_name="__main__")
    assert list(Path().glob(result))
