"""The commands and the verbs take the same options."""

import inspect

import pytest

import cytowas
from cytowas.cli import app

COMMANDS = {name: command for name, command in app.commands.items() if hasattr(cytowas, name.replace("-", "_"))}
COMMANDS = {name: command for name, command in COMMANDS.items() if name != "reproduce"} | {
    "build_panel": app.commands["panel"].commands["build"],
    "evaluate_panel": app.commands["panel"].commands["evaluate"],
    **{f"reproduce_{name}": command for name, command in app.commands["reproduce"].commands.items()},
}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_a_keyword_of_the_verb_with_the_same_default(name):
    keywords = inspect.signature(getattr(cytowas, name.replace("-", "_"))).parameters
    for flag in COMMANDS[name].params:
        if flag.name not in ("output", "report"):
            assert flag.required or flag.default in (None, keywords[flag.name].default), flag.name


def test_help_shows_the_keywords_of_ewas_with_their_defaults():
    keywords = inspect.signature(cytowas.ewas).parameters
    assert list(keywords)[:3] == ["betas", "samples", "model"]
    assert (keywords["scale"].kind, keywords["scale"].default) == (inspect.Parameter.KEYWORD_ONLY, "beta")
    assert all(name in cytowas.ewas.__doc__ for name in keywords)


def test_an_option_given_twice_is_refused_and_a_second_test_is_joint(study, tmp_path, command):
    study.betas.iloc[:50].to_csv(tmp_path / "betas.csv")
    study.samples.to_csv(tmp_path / "samples.csv")
    ewas = "ewas", tmp_path / "betas.csv", "--samples", tmp_path / "samples.csv", "--model", "~ case + age + sex"
    ewas = *ewas, "--correct", "none", "--no-report", "-o", tmp_path / "out"
    assert "--subset is given 2 times" in command(*ewas, "--subset", "age > 40", "--subset", "age < 70")[2]
    assert "separated by commas" in command(*ewas, "--export", "metal", "--export", "betas")[2]
    assert "2 coefficients jointly" in command(*ewas, "--test", "case", "--test", "age")[2]


@pytest.mark.parametrize(
    ("flags", "keywords", "in_command", "in_python"),
    [
        (["--panel", "blood6-450k"], {"panel": "blood6-450k"}, "--panel has no effect", "panel= has no effect"),
        (["--tests", "0"], {"tests": 0}, "--tests is 0; give", "tests is 0; give"),
    ],
)
def test_a_message_names_an_option_as_the_caller_wrote_it(command, flags, keywords, in_command, in_python):
    assert f"Error: {in_command}" in command("power", "--sd", "0.05", *flags)[2]
    with pytest.raises(cytowas.InputError, match=f"^{in_python}"):
        cytowas.power(sd=0.05, **keywords)
