"""Finds the cfg files and class names that come with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def shipped(folder: str) -> Path:
    """Return the folder ``cfg`` or ``data``, at the top of a checkout or inside the installed package."""
    checkout = _PACKAGE.parent
    return (checkout if (checkout / "pyproject.toml").is_file() else _PACKAGE / "shipped") / folder


def find_cfg(cfg: str | Path) -> Path:
    """The user's file if it exists, else the shipped cfg of that name, with or without ``.cfg``."""
    path = Path(cfg)
    named = shipped("cfg") / f"{path.name.removesuffix('.cfg')}.cfg"
    return named if len(path.parts) == 1 and not path.is_file() and named.is_file() else path
