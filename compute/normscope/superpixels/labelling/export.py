"""Hand labels as a folder of masks, polygons and a COCO file."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

from normscope.errors import InputError
from normscope.files.geometry import Geometry
from normscope.files.overwriting import protected_steps
from normscope.files.polygons import geojson_bytes
from normscope.files.writers import encoded_on_grid, table_text
from normscope.formats import Array
from normscope.formats.numerals import plural
from normscope.superpixels.folders import records
from normscope.superpixels.folders.executors import naming
from normscope.superpixels.folders.image_files import Reading
from normscope.superpixels.folders.records import Record
from normscope.superpixels.labelling.classes import LabelClass
from normscope.superpixels.labelling.coco import CocoFile
from normscope.superpixels.strokes import NO_CLASS, HandLabels

ExportFormat = Literal["masks", "coco", "geojson"]
FORMATS: tuple[ExportFormat, ...] = get_args(ExportFormat)
_MASKS = "masks"
_POLYGONS = "polygons"
_COCO = "coco.json"
_CLASSES = "classes.csv"


@dataclass(frozen=True)
class LabelledImage:
    """An image to export.

    Attributes:
        name: The path of its file from the folder of the images, or else the file's name.
        stem: What its outputs are called, without a suffix. No other image has this stem.
        labels: None if it is done although no pixel has a class.
    """

    name: str
    stem: Path
    path: Path
    reading: Reading
    labels: HandLabels | None


@dataclass
class Exported:
    """What an export came to.

    Attributes:
        volumes: How many of the images are volumes, which have no polygons or run lengths.
        failures: Why each of the other images is left out.
    """

    images: int = 0
    volumes: int = 0
    failures: list[str] = field(default_factory=list)

    def summary(self, folder: Path) -> str:
        text = f"The labels of {plural(self.images, 'image')} are in {folder}."
        if self.volumes:
            text += " Volumes have only masks, since COCO and GeoJSON are flat."
        if self.failures:
            text += f" {plural(len(self.failures), 'image')} could not be exported."
        return text


def export_steps(
    images: Sequence[LabelledImage],
    classes: Sequence[LabelClass],
    folder: Path,
    formats: Collection[ExportFormat] = FORMATS,
    force: bool = False,
    protected: Iterable[Path] = (),
) -> Iterator[float | Exported]:
    """Write the labels of some images. Yield how far it is after each, and at last the result.

    Without `force`, a file that normscope did not write as it is now is never replaced. Even
    with it, no image is, and none of the `protected` files.
    """
    if not images:
        raise InputError("no image has labels yet; choose Paint, and click on a superpixel")
    inputs = [*protected, *(each.path for each in images)]
    start = partial(_Exporter, classes, folder, formats, force)
    yield from protected_steps(inputs, _steps(images, start))


def _steps(
    images: Sequence[LabelledImage], start: Callable[[], "_Exporter"]
) -> Iterator[float | Exported]:
    exporter = start()
    for done, image in enumerate(images, 1):
        try:
            exporter.add(image)
        except InputError as error:
            exporter.result.failures.append(naming(Path(image.name), error))
        yield done / len(images)
    if not exporter.result.images:
        raise InputError(f"nothing was exported: {exporter.result.failures[0]}")
    exporter.finish()
    yield exporter.result


class _Exporter:
    """Writes each image's files as it comes, and those of the whole folder at the end."""

    def __init__(
        self,
        classes: Sequence[LabelClass],
        folder: Path,
        formats: Collection[ExportFormat],
        force: bool,
    ) -> None:
        self.result = Exported()
        self._classes = {each.number: each for each in classes}
        self._folder = folder
        self._formats = formats
        self._force = force
        self._coco = CocoFile(classes)
        self._shared = [_CLASSES, _COCO] if "coco" in formats else [_CLASSES]
        self._record_for(folder, ".export", self._shared)

    def add(self, image: LabelledImage) -> None:
        target = image.reading.target_of(image.path)
        labels = image.labels or HandLabels(target.shape, ())
        mask = labels.classes(target.shape)
        is_flat = mask.ndim == 2
        if not (is_flat or "masks" in self._formats):
            raise InputError("a volume can be exported only as a mask")
        if "masks" in self._formats:
            path = self._folder / _MASKS / f"{image.stem}{_mask_suffix(mask, target.geometry)}"
            self._write(path, encoded_on_grid(path, mask, target.geometry, no_data=NO_CLASS))
        if is_flat and "geojson" in self._formats:
            polygons = geojson_bytes(mask, mask != NO_CLASS, target.geometry, self._properties)
            self._write(self._folder / _POLYGONS / f"{image.stem}.geojson", polygons)
        if is_flat and "coco" in self._formats:
            self._coco.add(image.name, mask, image.reading.selection.slice)
        self.result.images += 1
        self.result.volumes += not is_flat

    def finish(self) -> None:
        rows = ((each.number, each.name, each.color) for each in self._classes.values())
        table = table_text([("number", "name", "color"), *rows])
        contents = {_CLASSES: table.encode(errors="backslashreplace"), _COCO: self._coco.encoded()}
        record = self._record_for(self._folder, ".export", self._shared)
        record.write({name: contents[name] for name in self._shared})

    def _properties(self, number: int) -> dict[str, Any]:
        """Return a polygon's properties. The last two are those that QuPath reads."""
        own = self._classes[number]
        return {
            "label": number,
            "class": own.name,
            "objectType": "annotation",
            "classification": {"name": own.name, "color": own.rgb},
        }

    def _write(self, path: Path, data: bytes) -> None:
        self._record_for(path.parent, path.name, [path.name]).write({path.name: data})

    def _record_for(self, folder: Path, stem: str, names: Sequence[str]) -> Record:
        return records.writable_record(folder, stem, names, self._force)


def _mask_suffix(mask: Array, geometry: Geometry) -> str:
    """Return the suffix of a format that can say where the mask lies."""
    if geometry.nifti_axes:
        return ".nii.gz"
    return ".tif" if geometry.on_map or mask.ndim == 3 else ".png"
