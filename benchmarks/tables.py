"""Reading tables of about 21 MB, beside `numpy.loadtxt`."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import normscope as ns
from benchmarks.measuring import peak_bytes, race, table


def _lines(rows: int, columns: int) -> list[str]:
    values = np.random.default_rng(0).standard_normal((rows, columns))
    return [",".join(f"{value:.7g}" for value in row) for row in values.tolist()]


def _rows(path: Path) -> Iterator[tuple[object, ...]]:
    narrow = _lines(250_000, 8)
    named = [f"{line},kind {row % 3}" for row, line in enumerate(narrow)]
    for name, lines, keywords in (
        ("2,700 x 768", _lines(2700, 768), {}),
        ("250,000 x 8, headings", ["a,b,c,d,e,f,g,h", *narrow], {"skiprows": 1}),
        ("250,000 x 8, class names", named, {"usecols": range(8)}),
    ):
        path.write_text("\n".join(lines))
        ours = partial(ns.load, path)
        peer = partial(np.loadtxt, path, delimiter=",", **keywords)
        np.testing.assert_array_equal(ours(), peer())
        ms = race({"ours": ours, "numpy": peer}, 5, 1)
        size = path.stat().st_size
        yield name, *ms.values(), ms["ours"] / ms["numpy"], peak_bytes(ours) / size


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table(
            "Tables",
            "Table | ms | loadtxt | Ours / loadtxt | Peak allocation / file",
            _rows(Path(folder, "table.csv")),
        )
