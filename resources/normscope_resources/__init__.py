"""The samples, lessons, pictures and manual that normscope ships."""

from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).parent
ICON = _FOLDER / "icon.svg"
ARROW = _FOLDER / "arrow.svg"
GALLERY = _FOLDER / "gallery"
MANUAL = _FOLDER / "manual" if (_FOLDER / "manual").is_dir() else _FOLDER.parents[1] / "docs"
"""A wheel has a copy of the docs, and a clone has the docs themselves."""


class Sample(NamedTuple):
    """A bundled file. `axes` has a word for each axis, where the shape does not tell them."""

    path: Path
    title: str
    credit: str
    axes: tuple[str, ...]


GENERATED = "Made up for normscope."
_AXES = {
    "small-table": ("rows", "columns"),
    "distilgpt2": ("tokens", "features"),
    "weight-patches": ("arbors", "patches", "weights"),
    **{f"{kind}-rows": ("rows", "columns") for kind in ("fading", "growing", "offset")},
}
SAMPLES = {
    file.partition(".")[0]: Sample(
        _FOLDER / "samples" / file, title, credit, _AXES.get(file.partition(".")[0], ())
    )
    for file, title, credit in (
        ("coffee.png", "Coffee", "Photograph by Rachel Michetti, CC0."),
        ("chelsea.png", "Chelsea the cat", "Photograph by Stefan van der Walt, CC0."),
        ("camera.png", "Cameraman, in grey", "Photograph by Lav Varshney, CC0."),
        ("astronaut.png", "Eileen Collins", "Photograph by NASA, public domain."),
        (
            "brain.nii.gz",
            "A scan: the average of 152 brains",
            "The ICBM 152 template, © 1993-2004 Louis Collins, McConnell Brain Imaging Centre, "
            "Montreal Neurological Institute, McGill University.",
        ),
        (
            "bahamas.tif",
            "A map: the Bahamas from Landsat 7",
            "Imagery of the U.S. Geological Survey, prepared by the authors of Rasterio, CC0.",
        ),
        (
            "distilgpt2.safetensors",
            "Real activations: a layer norm of DistilGPT2",
            "Layer h.5.ln_1 of distilbert/distilgpt2 by Hugging Face, Apache-2.0.",
        ),
        (
            "distilgpt2-scan.npz",
            "A whole model: a recording of DistilGPT2",
            "All layer norms of distilbert/distilgpt2 by Hugging Face, Apache-2.0.",
        ),
        ("textures.npz", "Cloths that differ only in their weave", GENERATED),
        ("texture-guide.npz", "A guide for superpixels on such cloths", GENERATED),
        ("small-table.csv", "A table that is small enough to check by hand", GENERATED),
        ("feature-maps.npy", "Feature maps: batch x channel x height x width", GENERATED),
        ("fading-rows.npy", "Rows that fade from loud to faint", GENERATED),
        ("growing-rows.npy", "Rows that grow until fp16 overflows", GENERATED),
        ("offset-rows.npy", "Rows on a rising offset", GENERATED),
        ("weight-patches.npy", "Weight patches: arbor x patch x weight", GENERATED),
    )
}

LESSONS = {path.stem.partition("-")[2]: path for path in sorted(_FOLDER.glob("lessons/*.toml"))}
