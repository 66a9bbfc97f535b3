"""Lets every flag be spelt as in Darknet too: ``-iou_thresh`` is ``--iou-thresh``."""

import re
from collections.abc import Sequence

import click

from darknet_py.errors import suggestion

_BEFORE_THE_COMMAND = {"-i": 2, "-nogpu": 1}  # Darknet takes these anywhere. The words in each.


def after_the_command(args: list[str]) -> list[str]:
    words = _BEFORE_THE_COMMAND.get(args[0], 0) if args else 0
    return args[words:] + args[:words]


def respelt(command: click.Command, ctx: click.Context, args: Sequence[str]) -> list[str]:
    """Return ``args`` with the command's own spelling of each flag.

    Unknown flags are refused here, since click would read ``-iou_tresh`` as ``-i`` and its value.
    """
    known = {
        _letters(spelling): (spelling, option)
        for option in command.get_params(ctx)
        if isinstance(option, click.Option)
        for spelling in (*option.opts, *option.secondary_opts)
    }
    words = (word.rstrip("\r") for word in args)  # A script saved on Windows ends its lines so.
    result: list[str] = []
    for word in words:
        if word == "--":
            return [*result, word, *words]
        if not re.match(r"--?[A-Za-z]", word):
            result.append(word)
            continue
        flag, equals, value = word.partition("=")
        if _letters(flag) not in known:
            nearest = suggestion(flag, [spelling for spelling, _ in known.values()])
            where = click.Context(command, ctx, command.name)
            raise click.UsageError(f"No such option: {flag}.{nearest}", where)
        spelling, option = known[_letters(flag)]
        result.append(spelling)
        if equals and option.is_flag:
            result[-1] += equals + value
        elif equals:
            result.append(value)
        elif not option.is_flag and (following := next(words, None)) is not None:
            result.append(following)
    return result


def _letters(flag: str) -> str:
    return re.sub("[-_]", "", flag).lower()
