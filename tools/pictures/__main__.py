"""Draw the pictures of the gallery and the docs.

With --all FOLDER and the window's flags, draw the gallery, every card and every lesson step there.
"""

import argparse
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QApplication

from normscope.superpixels.labelling.classes import LabelClass
from normscope_app.gui.launch import settle
from normscope_app.gui.window import SIZE, Window
from normscope_app.state.gallery import CARDS
from normscope_app.state.labelling import with_class
from normscope_app.state.lessons import built_in_lessons
from pictures.animation import write_animation
from pictures.gallery import write_gallery
from pictures.windows import open_card, opened, picture_of

PICTURES = Path(__file__).resolve().parents[2] / "docs/pictures"
_FOR_THE_DOCS = {
    "normalization": ("overflow", "light"),
    "model": ("model", "light"),
    "training": ("training", "light"),
    "superpixels": ("superpixels", "dark"),
    "volume": ("scan", "dark"),
}
"""The card and the theme of each picture."""
_RINGS = {
    "cup": (1, 290, 112, [(width, 0.8 * width) for width in range(0, 116, 4)]),
    "coffee": (2, 287, 143, [(width, 0.55 * width) for width in range(0, 76, 6)]),
    "spoon": (3, 365, 281, [(width, 1.15 * width) for width in range(0, 34, 4)]),
}
"""For each class, its number and the centre and radii of the drags that paint it."""


def _for_the_docs() -> Iterator[tuple[str, Window]]:
    for name, (card, theme) in _FOR_THE_DOCS.items():
        window = opened("--theme", theme)
        open_card(window, card)
        yield name, window
        window.close_without_asking()
    window = opened("--theme", "light")
    open_card(window, "superpixels")
    _label_the_cup(window)
    yield "labelling", window
    window.close_without_asking()
    window = opened("--lesson", "fp16-overflow", "--theme", "light")
    window.lessons.turn(1)
    _answer_any_question(window)
    yield "lesson", window
    window.lessons.start(built_in_lessons()["guides"])
    settle(window)
    window.lessons.turn(2)
    yield "guide", window
    window.lessons.start(built_in_lessons()["by-hand"])
    yield "by-hand", window
    window.show_gallery()
    yield "gallery", window
    window.close_without_asking()


def _label_the_cup(window: Window) -> None:
    """Paint three classes, each by drags along rings around a point."""
    for name, (number, x, y, radii) in _RINGS.items():
        named = replace(LabelClass.numbered(number), name=name)
        window.session.set(with_class(window.session.state, named).viewed(brush=number))
        settle(window)
        turns = np.linspace(0, 2 * np.pi, 200)
        for width, height in radii:
            ring = np.transpose([x + width * np.cos(turns), y + height * np.sin(turns)])
            window.lab.panels.panels[0].dragged.emit(ring.astype(int).tolist(), True)


def _answer_any_question(window: Window) -> None:
    settle(window)
    if window.lessons.prediction.isVisible():
        window.lessons.prediction.chosen.emit(0)


def _everything(size: tuple[int, int], *flags: str) -> Iterator[tuple[str, Window]]:
    window = opened(*flags, size=size)
    yield "first-start", window
    window.show_gallery()
    yield "gallery", window
    for name in CARDS:
        open_card(window, name)
        yield f"card-{name}", window
    for name, lesson in built_in_lessons().items():
        window.lessons.start(lesson)
        for step in range(len(lesson.steps)):
            if "predict" in lesson.steps[step]:
                yield f"{name}-{step + 1}-question", window
                _answer_any_question(window)
            yield f"{name}-{step + 1}", window
            window.lessons.turn(1)
    window.close_without_asking()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="FOLDER")
    parser.add_argument("--size", type=int, nargs=2, default=SIZE, metavar=("WIDTH", "HEIGHT"))
    arguments, flags = parser.parse_known_args()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    _application = QApplication(["normscope", "-style", "Fusion"])
    if arguments.all:
        shots = _everything(arguments.size, *flags)
        folder = arguments.all
    else:
        write_gallery()
        write_animation(PICTURES / "first-minute.webp")
        shots = _for_the_docs()
        folder = PICTURES
    folder.mkdir(parents=True, exist_ok=True)
    for name, window in shots:
        settle(window)
        picture_of(window).save(folder / f"{name}.png", optimize=not arguments.all)


if __name__ == "__main__":
    main()
