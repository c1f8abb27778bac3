"""The commands and the verbs take the same options."""

import inspect

import pytest
import typer

import cytowas
from cytowas.cli import app

ROOT = typer.main.get_command(app)
COMMANDS = {name: command for name, command in ROOT.commands.items() if hasattr(cytowas, name.replace("-", "_"))}
COMMANDS = {name: command for name, command in COMMANDS.items() if name != "reproduce"} | {
    "build_panel": ROOT.commands["panel"].commands["build"],
    "evaluate_panel": ROOT.commands["panel"].commands["evaluate"],
    **{f"reproduce_{name}": command for name, command in ROOT.commands["reproduce"].commands.items()},
}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_a_keyword_of_the_verb_with_the_same_default(name):
    keywords = inspect.signature(getattr(cytowas, name.replace("-", "_"))).parameters
    for flag in COMMANDS[name].params:
        if flag.name not in ("output", "report"):
            assert flag.default in (None, keywords[flag.name].default), flag.name


def test_help_shows_the_keywords_of_ewas_with_their_defaults():
    keywords = inspect.signature(cytowas.ewas).parameters
    assert list(keywords)[:3] == ["betas", "samples", "model"]
    assert (keywords["scale"].kind, keywords["scale"].default) == (inspect.Parameter.KEYWORD_ONLY, "beta")
    assert all(name in cytowas.ewas.__doc__ for name in keywords)
