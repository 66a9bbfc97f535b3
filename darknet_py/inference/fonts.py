"""The fonts for class names, which may be in any script."""

from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

_OWN = "DejaVu Sans"  # Matplotlib's, which has far more alphabets than Pillow's.
# For the scripts that it lacks: on Linux, Windows and macOS.
_SPARE = (
    *("Noto Sans CJK JP", "Droid Sans Fallback", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"),
    *("Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
    "Arial Unicode MS",
)


def installed_families() -> list[str]:
    """Return the installed font families, in the order in which to try them."""
    from matplotlib import font_manager  # Late, because it is slow to import.

    installed = font_manager.get_font_names()
    return [_OWN, *(name for name in _SPARE if name in installed)]


def can_show(text: str) -> bool:
    return text.isascii() or _file_with(frozenset(text)) is not None


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont:
    other = None if text.isascii() else _file_with(frozenset(text))
    return _font(other, size)


@lru_cache(maxsize=4096)
def _file_with(letters: frozenset[str]) -> str | None:
    from matplotlib import font_manager

    for family in installed_families():
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        if all(font_manager.get_font(path).get_char_index(ord(letter)) for letter in letters):
            return str(path)
    return None


@cache
def _font(path: str | None, size: int) -> ImageFont.FreeTypeFont:
    if path is None:
        spec = find_spec("matplotlib")
        assert spec and spec.origin, "matplotlib is a dependency"
        # Where a distribution has moved the file, Pillow seeks that name among the system's fonts.
        path = str(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf")
    return ImageFont.truetype(path, size)
