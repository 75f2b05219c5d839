"""Every code block of the README and the docs runs, and prints what the page says it does."""

import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from networks import downloaded

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_CODE = [page for page in PAGES if page.stem not in ("glossary", "reference", "architecture")]
"""The examples of the reference are run by the tests of the interface."""


def run_command(line):
    from normscope_app.cli import COMMANDS, main

    program, *words = shlex.split(line, comments=True)
    if program == "make":  # A real run would install packages, and start these very tests.
        if shutil.which("make"):
            subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)
        return
    assert program == "normscope"
    if not (words and words[0] in COMMANDS) and not {"--screenshot", "--slides"} & {*words}:
        words += ["--screenshot", "window.png"]
    assert main(words) == int(line.partition("# exits ")[2] or 0), line


def run_block(language, code, namespace):
    match language:
        case "python":
            if "import torch" in code:
                pytest.importorskip("torch")
            for name in re.findall(r'ns\.scan\("([\w-]+/[\w.-]+)"', code):
                pytest.importorskip("transformers")
                downloaded(name, "model.safetensors")
            exec(code, namespace)
        case "sh":
            for line in code.splitlines():
                run_command(line)
        case "json":
            Path("settings.json").write_text(code)
            run_command("normscope settings.json")
        case "toml":
            from normscope.loading.inputs import Inputs
            from normscope_app.state.lessons import load_lesson

            Path("lesson.toml").write_text(code)
            run_command("normscope lesson.toml")
            lesson = load_lesson(Path("lesson.toml"))
            lesson.state_at(len(lesson.steps) - 1, Inputs())
        case _:
            pytest.fail(f"nothing runs a block of {language!r}")


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_code_blocks(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    assert blocks
    namespace = {}
    printed = None
    for language, code in blocks:
        if language == "text":
            assert printed == code
        else:
            run_block(language, code, namespace)
            printed = capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                heading.lower().replace(",", "").replace(" ", "-") for heading in headings
            ]


def test_the_reference_is_that_of_the_docstrings():
    written = runpy.run_path(str(ROOT / "tools/reference.py"))["page"]()
    assert (ROOT / "docs/reference.md").read_text("utf-8") == written, "run make docs"


def test_the_site_and_the_help_have_every_page_in_one_order():
    in_site = re.findall(r"[\w-]+\.md", (ROOT / "mkdocs.yml").read_text("utf-8"))
    in_help = re.findall(r"[\w-]+\.md", (ROOT / "docs/index.md").read_text("utf-8"))
    assert in_site == ["index.md", *in_help]
    assert sorted(in_site) == sorted(page.name for page in ROOT.glob("docs/*.md"))
