"""The optional packages, whose absence gets the command that installs them."""

from importlib.util import find_spec

from darknet_py.errors import DarknetError


def require(purpose: str, extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise DarknetError(
            f'{purpose} needs the {missing[0]} package. In a checkout, run: pip install ".[{extra}]"'
        )
