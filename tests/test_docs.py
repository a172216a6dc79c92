"""Every example in the docs runs, and every link leads somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from ctxmode.config import read_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples(page, language):
    """A block that cannot run here says why, in a comment on the line before it."""
    blocks = re.findall(rf"(<!-- not run: .+ -->\n+)?^```{language}\n((?s:.*?))^```", text_of(page), re.MULTILINE)
    return [code for excuse, code in blocks if not excuse]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name)
def test_the_python_examples_run(page, tmp_path):
    (script := tmp_path / "page.py").write_text("\n".join(examples(page, "python")), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_example_configuration_is_valid(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_LLM_KEY", "key")
    (path := tmp_path / "ctxmode.toml").write_text(
        examples(ROOT / "docs/configuration.md", "toml")[0], encoding="utf-8"
    )
    assert [mode.name for mode in read_config(path)["modes"]] == ["support", "billing"]


def test_every_link_leads_to_a_file_and_heading_and_the_readme_lists_every_page():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text_of(page)):
            target = page.parent / name if name else page
            headings = re.findall(r"^#+ (.+)", text_of(target), re.MULTILINE) if anchor and target.exists() else []
            if not target.exists() or anchor not in [
                "",
                *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings),
            ]:
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in text_of(PAGES[0])] == []
