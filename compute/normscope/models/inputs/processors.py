"""A text, an image or a sound as a model's arrays, by its Hugging Face processor."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from normscope.errors import InputError
from normscope.formats import Array
from normscope.models.inputs.batches import ImageInput, Sound, Text
from normscope.models.inputs.pictures import as_rgb

_KINDS = {
    "input_ids": "text",
    "pixel_values": "image",
    "input_values": "sound",
    "input_features": "sound",
}
_ENDING_SECONDS = 0.05
"""Longer than the last samples that a processor drops for not filling a frame."""


def kinds_taken(input_names: Collection[str]) -> frozenset[str]:
    """Return which of "text", "image" and "sound" a model with these inputs takes."""
    return frozenset(kind for name, kind in _KINDS.items() if name in input_names)


def processed(
    given: Text | ImageInput | Sound, origin: str, input_names: Collection[str]
) -> dict[str, Array]:
    """Return those of a model's inputs that the processor at `origin` makes of what is given."""
    kind = {Text: "text", ImageInput: "image", Sound: "sound"}[type(given)]
    if kind not in (taken := kinds_taken(input_names)):
        instead = " or ".join(sorted(taken)) or f"arrays for {', '.join(list(input_names)[:4])}"
        raise InputError(f"the model takes no {kind}; give it {instead}")
    if not origin:
        raise InputError(
            f"the model has no processor that could read {kind}; name one, or give arrays"
        )
    with quietly():
        if isinstance(given, Text):
            found = _tokens(given, origin)
        elif isinstance(given, ImageInput):
            image = as_rgb(given.image)
            processor = load(origin)
            found = getattr(processor, "image_processor", processor)(image)
        else:
            found = _features(given, origin)
    return {name: np.asarray(value) for name, value in found.items() if name in input_names}


def load(origin: str) -> Any:
    """Load the processor of a name or a folder. None of its own code is run."""
    import transformers

    return transformers.AutoProcessor.from_pretrained(origin, trust_remote_code=False)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Keep transformers from printing warnings and progress bars within the block."""
    from transformers.utils import logging

    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def _tokens(text: Text, origin: str) -> Any:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(origin, trust_remote_code=False)
    # Where there is no tokenizer, transformers makes up an empty one.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise InputError(f"{origin} has no tokenizer; give arrays")
    found = tokenizer(str(text), return_tensors="np")
    if not found["input_ids"].size:
        raise InputError("the text gives no tokens: it is empty, or the tokenizer is missing")
    return found


def _features(sound: Sound, origin: str) -> Any:
    import transformers
    from scipy.signal import resample_poly

    extractor = transformers.AutoFeatureExtractor.from_pretrained(origin, trust_remote_code=False)
    rate = extractor.sampling_rate
    samples = resample_poly(sound.samples, rate, sound.rate).astype(np.float32)

    def features_of(samples: Array) -> Any:
        return extractor(samples, sampling_rate=rate, return_tensors="np")

    seconds = len(samples) / rate
    limit = getattr(extractor, "chunk_length", None) or getattr(extractor, "max_length_s", None)
    if limit and seconds > limit:
        raise InputError(
            f"{sound.name} lasts {seconds:.0f} s, and the model takes at most {limit} s; "
            "give it in parts"
        )
    if not _hears_the_end(features_of, samples, int(_ENDING_SECONDS * rate)):
        raise InputError(
            f"{sound.name} lasts {seconds:.3g} s, and the model's processor cuts off its end; "
            "give it in parts"
        )
    return features_of(samples)


def _hears_the_end(features_of: Callable[[Array], Any], samples: Array, count: int) -> bool:
    """Return whether a sound's features depend on its last samples.

    Both endings that are tried have the same values, so they change no statistic of the whole.
    """
    ending = np.random.default_rng(0).uniform(-1, 1, min(count, len(samples))).astype(np.float32)
    start = samples[: len(samples) - len(ending)]
    first = features_of(np.concatenate([start, ending]))
    second = features_of(np.concatenate([start, np.sort(ending)]))
    return not all(np.allclose(first[name], second[name], atol=1e-4) for name in first)
