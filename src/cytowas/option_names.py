"""Names an option in a message as its caller wrote it: ``--min-depth`` in the command, ``min_depth=`` in Python.

Messages are written with flags, or open with ``keyword is VALUE; give ...``. The verbs and the journal pass them
through :func:`as_written`, so no other layer needs to know who called.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import Parameter

from cytowas.errors import InputError

in_command: ContextVar[bool] = ContextVar("in_command", default=False)
_keywords: ContextVar[Mapping[str, Parameter]] = ContextVar("keywords", default={})  # noqa: B039
_FLAG = re.compile(r"""(?<![^\s(])--(no-)?([a-z][a-z-]*)(?: ("[^"]*"|'[^']*'|[\w.%=-]*[\w%]))?""")
_REFUSED_VALUE = re.compile(r"(\w+)(?= is (\S+|'.*'); (give|choose) )")


@contextmanager
def known_keywords(parameters: Mapping[str, Parameter]) -> Iterator[None]:
    """Inside the block, these are the options that messages may name. An error that leaves it is reworded."""
    token = _keywords.set(parameters)
    try:
        yield
    except InputError as error:
        error.args = (as_written(str(error)),)
        raise
    finally:
        _keywords.reset(token)


def as_written(message: str) -> str:
    """The message, with the running verb's options in its caller's spelling."""
    if not in_command.get():
        return _FLAG.sub(_as_keyword, message)
    if (opening := _REFUSED_VALUE.match(message)) and opening[1] in _keywords.get():
        return f"--{opening[1].replace('_', '-')}{message[opening.end() :]}"
    return message


def _as_keyword(flag: re.Match[str]) -> str:
    """The word after a flag is its value if it is quoted, a number, a placeholder or one of the option's choices."""
    name, word = "settings" if flag[2] == "set" else flag[2].replace("-", "_"), flag[3] or ""
    if (parameter := _keywords.get().get(name)) is None:
        return flag[0]
    if isinstance(parameter.default, bool):
        return f"{name}={not flag[1]} {word}".rstrip()
    if name == "settings" and "=" in word:
        return f"settings={dict([word.split('=', 1)])}"
    if re.fullmatch(r"""["'].*|[\d.]+|[A-Z]+""", word):
        return f"{name}={word}"
    if word[:1].isdigit() or repr(word) in str(parameter.annotation):
        return f'{name}="{word}"'
    return f"{name}= {word}".rstrip()
