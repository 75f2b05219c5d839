"""Each score against the count, as a figure for a paper. It is drawn without Qt."""

import html
import io
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from normscope.superpixels.scores import TITLES

Rows = Sequence[dict[str, Any]]
Point = tuple[float, float]
_COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
"""Okabe and Ito's, which stay apart for the colour-blind."""
_INK, _GRID = "#1b1f27", "#dddfe4"
_PANEL, _MARGINS, _COLUMNS, _LEGEND_LINE = (340, 270), (58, 34, 24, 46), 3, 20
_TYPE_SIZE, _DOT, _SHARPNESS = 12, 3.5, 4


class _Line(NamedTuple):
    points: list[Point]
    color: str
    has_dots: bool = False


class _Text(NamedTuple):
    at: Point
    text: str
    anchor: str = "middle"


def curves_as_svg(rows: Rows) -> str:
    (width, height), marks = _figure(rows)
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    font = f'font-family="sans-serif" font-size="{_TYPE_SIZE}" fill="{_INK}"'
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>']
    parts.append(f'<rect width="{width}" height="{height}" fill="white"/>')
    for mark in marks:
        if isinstance(mark, _Text):
            place = f'x="{mark.at[0]:.1f}" y="{mark.at[1]:.1f}" text-anchor="{mark.anchor}"'
            parts.append(f"<text {place}>{html.escape(mark.text)}</text>")
            continue
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in mark.points)
        stroke = f'stroke="{mark.color}" stroke-width="{1 + mark.has_dots}"'
        parts.append(f'<polyline points="{points}" fill="none" {stroke}/>')
        for x, y in mark.points if mark.has_dots else ():
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{_DOT}" fill="{mark.color}"/>')
    return "\n".join([*parts, "</svg>\n"])


def curves_as_png(rows: Rows) -> bytes:
    """At twice the size of the SVG. Pillow smooths no lines, so it is drawn larger and reduced."""
    from PIL import Image, ImageDraw, ImageFont

    (width, height), marks = _figure(rows)
    picture = Image.new("RGB", (width * _SHARPNESS, height * _SHARPNESS), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(_TYPE_SIZE * _SHARPNESS)
    for mark in marks:
        if isinstance(mark, _Text):
            anchor = {"start": "ls", "middle": "ms", "end": "rs"}[mark.anchor]
            draw.text(
                (mark.at[0] * _SHARPNESS, mark.at[1] * _SHARPNESS), mark.text, _INK, font, anchor
            )
            continue
        points = [(x * _SHARPNESS, y * _SHARPNESS) for x, y in mark.points]
        draw.line(points, mark.color, (1 + mark.has_dots) * _SHARPNESS)
        for point in points if mark.has_dots else ():
            draw.circle(point, _DOT * _SHARPNESS, mark.color)
    picture.reduce(_SHARPNESS // 2).save(memory := io.BytesIO(), "PNG")
    return memory.getvalue()


def _figure(rows: Rows) -> tuple[tuple[int, int], list[_Line | _Text]]:
    """Programs named as NAME/300 and NAME/600 make one curve."""
    series = defaultdict(list)
    for row in rows:
        series[row["method"].partition("/")[0]].append(row)
    names = [
        name for name in TITLES if name in rows[0] and name not in ("K", "disconnected", "pieces")
    ]
    marks: list[_Line | _Text] = []
    for place, name in enumerate(names):
        corner = place % _COLUMNS * _PANEL[0], place // _COLUMNS * _PANEL[1]
        marks += _panel(corner, name, list(series.values()))
    bottom = math.ceil(len(names) / _COLUMNS) * _PANEL[1]
    for place, method in enumerate(series):
        x, y = (
            _MARGINS[0] + place % _COLUMNS * _PANEL[0],
            bottom + (place // _COLUMNS + 1) * _LEGEND_LINE,
        )
        marks += (
            _Line([(x, y - 4)], _COLORS[place % len(_COLORS)], True),
            _Text((x + 10, y), " ".join(method.split()), "start"),
        )
    legend = (math.ceil(len(series) / _COLUMNS) + 1) * _LEGEND_LINE
    return (_COLUMNS * _PANEL[0], bottom + legend), marks


def _panel(corner: Point, name: str, series: list[list[dict[str, Any]]]) -> Iterator[_Line | _Text]:
    left, top = corner[0] + _MARGINS[0], corner[1] + _MARGINS[1]
    right, bottom = corner[0] + _PANEL[0] - _MARGINS[2], corner[1] + _PANEL[1] - _MARGINS[3]
    curves = [
        sorted((row["K"], row[name]) for row in rows if math.isfinite(row[name])) for rows in series
    ]
    across, up = (_ticks([point[axis] for curve in curves for point in curve]) for axis in (0, 1))

    def at(x: float, y: float) -> Point:
        return (
            float(np.interp(x, (across[0], across[-1]), (left, right))),
            float(np.interp(y, (up[0], up[-1]), (bottom, top))),
        )

    yield _Text((left, top - 12), TITLES[name], "start")
    yield _Text(((left + right) / 2, bottom + 34), TITLES["K"])
    for x in across:
        yield _Line([at(x, up[0]), at(x, up[-1])], _GRID)
        yield _Text((at(x, 0)[0], bottom + 17), f"{x:g}")
    for y in up:
        yield _Line([at(across[0], y), at(across[-1], y)], _GRID)
        yield _Text((left - 7, at(0, y)[1] + 4), f"{y:g}", "end")
    for place, curve in enumerate(curves):
        yield _Line([at(*point) for point in curve], _COLORS[place % len(_COLORS)], True)


def _ticks(values: list[float]) -> list[float]:
    """Round numbers from below the values to above them."""
    low, high = min(values, default=0), max(values, default=1)
    span = max(high - low, abs(high) / 20, 1e-4)
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 5)
    first, last = math.ceil(low / step - 1.01), math.floor(high / step + 1.01)
    return [round(number * step, 10) for number in range(first, last + 1)]
