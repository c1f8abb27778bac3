"""The manual's examples run, and its links and options exist."""

import re
import shlex
from pathlib import Path

import pytest

import cytowas

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These pages make their own inputs. The others name files that only their reader has.
SELF_CONTAINED = ["README.md", "deconvolution.md", "ewas.md", "designs.md", "outcomes.md", "plans.md"]


def blocks(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["cytowas"]]


@pytest.mark.parametrize("page", [page for page in PAGES if page.name in SELF_CONTAINED], ids=lambda page: page.name)
def test_examples_run(page, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, block in blocks(page):
        if language == "python":
            exec(block, {})
            continue
        if language == "toml":
            Path("plan.toml").write_text(block, encoding="utf-8")
        for words in commands(block):
            status, _, messages = command(*words)
            assert status == 0, messages
    assert list(tmp_path.glob("*/report.html"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_options_exist(page, command):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8"))
    ):
        linked = page.parent / target if target else page
        assert linked.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
    for words in (words for language, block in blocks(page) if language == "sh" for words in commands(block)):
        status, usage, _ = command(*words[: 2 if words[0] in ("panel", "reproduce") else 1], "--help")
        assert status == 0
        assert {word for word in words if word.startswith("--")} <= set(re.findall(r"--[\w-]+", usage))


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in cytowas.__all__ if f"`{name}`" not in reference] == []
