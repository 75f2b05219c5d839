"""Write the pictures of the docs. With --all FOLDER and the window's flags, every lab and step."""

import argparse
import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import nibabel
from PySide6.QtWidgets import QApplication

from normscope_app.cli import parser_for
from normscope_app.cli.window import start_of
from normscope_app.gui.launch import settle
from normscope_app.gui.window import Window
from normscope_app.model.labs import LAB_NAMES
from normscope_app.model.lessons import built_in_lessons

PICTURES = Path(__file__).resolve().parents[1] / "docs/pictures"
_SCAN = Path(nibabel.__file__).parent / "tests/data/anatomical.nii"


def _opened(*words: str) -> Window:
    arguments = parser_for(None).parse(words)
    window = Window(arguments.theme)
    window.show()
    window.set_presenting(arguments.present, full_screen=False)
    window.start(start_of(arguments))
    settle(window)
    return window


def _in_fp16(window: Window) -> None:
    window.session.set(window.session.state.tuned("normalization", precision="fp16"))


def _inspect_one(window: Window) -> None:
    window.session.look(selected=(215, 120))


def _inspect_a_supervoxel(window: Window) -> None:
    window.session.set(
        window.session.state.tuned("superpixels", count=100).viewed(voxel=(13, 24, 15))
    )


def _turn_page(window: Window) -> None:
    window.lessons.turn(1)


_FOR_THE_DOCS: dict[str, tuple[str, Callable[[Window], None]]] = {
    "normalization": ("sample:growing-rows --theme light", _in_fp16),
    "model": ("--lab model --theme light", lambda _: None),
    "training": ("--lesson why-normalize --theme light", _turn_page),
    "superpixels": ("sample:astronaut --preset superpixels-smooth --theme dark", _inspect_one),
    "volume": (f"{shlex.quote(str(_SCAN))} --theme dark", _inspect_a_supervoxel),
    "lesson": ("--lesson fp16-overflow --theme light", _turn_page),
}


def _for_the_docs() -> Iterator[tuple[str, Window]]:
    for name, (words, act) in _FOR_THE_DOCS.items():
        window = _opened(*shlex.split(words))
        act(window)
        yield name, window
        window.close_without_asking()


def _everything(*flags: str) -> Iterator[tuple[str, Window]]:
    for lab in LAB_NAMES:
        window = _opened("--lab", lab, *flags)
        yield lab, window
        window.close_without_asking()
    for name, lesson in built_in_lessons().items():
        window = _opened("--lesson", name, *flags)
        for step in range(len(lesson.steps)):
            yield f"{name}-{step + 1}", window
            _turn_page(window)
        window.close_without_asking()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="FOLDER")
    arguments, flags = parser.parse_known_args()
    folder = arguments.all
    application = QApplication(["normscope"])
    application.setStyle("Fusion")
    shots, folder = (_everything(*flags), folder) if folder else (_for_the_docs(), PICTURES)
    folder.mkdir(parents=True, exist_ok=True)
    for name, window in shots:
        settle(window)
        window.grab().save(str(folder / f"{name}.png"))


if __name__ == "__main__":
    main()
