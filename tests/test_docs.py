"""The manual is true: its commands run, its links lead somewhere, and its references are whole."""

import os
import re
import subprocess

import pytest

import lahar
from lahar.cli.main import COMMANDS
from lahar.domain.events.registry import TOPICS
from lahar.projections.audit import FOLDS
from tests.support import EXECUTABLE, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "logs" / "README.md"]
RUN_BY_CI_ITSELF = ("uv run pytest", ".ci/run")


def commands_of(page):
    for block in re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        for command in block.replace("\\\n", " ").splitlines():
            if command.strip() and not command.startswith(("#", *RUN_BY_CI_ITSELF)):
                yield command


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands_of(page))], ids=lambda page: page.name)
def test_the_commands_of_a_page_run_in_order(page, tmp_path):
    for folder in "logs", "examples", "deploy":
        (tmp_path / folder).symlink_to(ROOT / folder)
    environment = {**os.environ, "PATH": f"{EXECUTABLE.parent}{os.pathsep}{os.environ['PATH']}"}
    for command in commands_of(page):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command.removeprefix("uv run ")],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == (1 if "exits 1" in command else 0), f"{command}\n{done.stderr}"
        assert "Traceback" not in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_event_and_column_is_documented():
    text = (ROOT / "docs" / "log.md").read_text()
    tables = [table for fold in FOLDS for table in fold.tables]
    names = [*TOPICS, *(name for table in tables for name in (table.name, *table.row_type._fields))]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_every_command_is_documented():
    text = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in COMMANDS if f"| `{name}" not in text] == []


def test_the_python_api_is_documented_and_its_example_runs(tmp_path, monkeypatch, capsys):
    text = (ROOT / "docs" / "python.md").read_text()
    assert sorted(re.findall(r"^\| `(\w+)` \|.*\|.*\|$", text, re.MULTILINE)) == sorted(lahar.__all__)
    assert all(callable(getattr(lahar, name)) for name in lahar.__all__)
    (tmp_path / "logs").symlink_to(ROOT / "logs")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], {})
    assert "was preempted at 08:49:44" in capsys.readouterr().out
