"""What class names say about the changes that would turn one class into another."""

import re
from collections.abc import Sequence

_SIDES = """left right east west clockwise counterclockwise anticlockwise cw ccw lh rh eastbound westbound
    links rechts linke linker linkes rechte rechter rechtes gauche droit droite izquierda izquierdo derecha
    derecho sinistra sinistro destra destro esquerda esquerdo direita direito левый правый налево направо"""
_NUMBERS = "zero one two three four five six seven eight nine digit digits letter letters"
_COLOURS = """red green blue yellow orange purple violet pink brown amber cyan magenta gold golden silver
    beige white black grey gray ripe unripe overripe rot rote grün grüne blau blaue gelb gelbe rouge vert
    verte bleu jaune rojo roja verde azul amarillo rosso giallo blu vermelho amarelo красный зелёный зеленый
    синий жёлтый желтый"""
# Scripts without spaces, and words that are often run together with others.
_SIDE_INSIDE = re.compile(r"^(left|right)(?=[a-z]{3})|turn(left|right)|[左右왼]|오른")
_COLOUR_INSIDE = re.compile(
    r"^(red|green|blue|yellow)(light|cone|ball|car|team|card)|[红紅赤绿綠緑蓝藍青黄黃]"
)


def has_sides(names: Sequence[str]) -> str | None:
    """Find a class that a mirror would change: a left or a right, or one of several letters or digits."""
    sides, numbers = set(_SIDES.split()), set(_NUMBERS.split())
    for name in names:
        if sides.intersection(_words(name)) or _SIDE_INSIDE.search(name.casefold()):
            return name
    signs = [
        name
        for name in names
        if any(len(word) == 1 or word.isdecimal() or word in numbers for word in _words(name))
    ]
    return signs[0] if len(signs) > 1 else None


def has_colours(names: Sequence[str]) -> str | None:
    """Find a class whose name says that its colour matters."""
    colours = set(_COLOURS.split())
    named = (
        name for name in names if colours.intersection(_words(name)) or _COLOUR_INSIDE.search(name.casefold())
    )
    return next(named, None)


def _words(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
