"""A text, an image or a sound as a model's arrays, by its Hugging Face processor."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from normscope.errors import InputError
from normscope.formats import Array
from normscope.models.inputs.batches import ImageInput, Text
from normscope.models.inputs.pictures import as_rgb
from normscope.models.inputs.sounds import Sound

_KINDS = {
    "input_ids": "text",
    "pixel_values": "image",
    "input_values": "sound",
    "input_features": "sound",
}
_ENDING_SECONDS = 0.05
"""Longer than the last samples that a processor drops for not filling a frame."""
_switching = threading.RLock()
"""The switches of transformers belong to the process, so one thread at a time may turn them."""


def kinds_taken(input_names: Collection[str]) -> frozenset[str]:
    """Return which of "text", "image" and "sound" a model with these inputs takes."""
    return frozenset(kind for name, kind in _KINDS.items() if name in input_names)


class Processor:
    """The processor of a name or a folder, if any. Each of its parts is loaded once, if needed."""

    def __init__(self, origin: str) -> None:
        self.origin = origin

    def arrays(
        self, given: Text | ImageInput | Sound, input_names: Collection[str]
    ) -> dict[str, Array]:
        """Return those of a model's inputs that this processor makes of what is given."""
        kind = {Text: "text", ImageInput: "image", Sound: "sound"}[type(given)]
        if kind not in (taken := kinds_taken(input_names)):
            instead = " or ".join(sorted(taken)) or f"arrays for {', '.join(list(input_names)[:4])}"
            raise InputError(f"the model takes no {kind}; give it {instead}")
        if not self.origin:
            raise InputError(
                f"the model has no processor that could read {kind}; name one, or give arrays"
            )
        with quietly():
            if isinstance(given, Text):
                found = _tokens(given, self._for_texts)
            elif isinstance(given, ImageInput):
                found = self._for_images(as_rgb(given.image))
            else:
                found = _features(given, self._for_sounds)
        return {name: np.asarray(value) for name, value in found.items() if name in input_names}

    @cached_property
    def tokenizer(self) -> Any:
        """The tokenizer, or None if there is none."""
        if not self.origin:
            return None
        with contextlib.suppress(Exception), quietly():  # A report can do without its words.
            return self._for_texts
        return None

    @cached_property
    def _for_texts(self) -> Any:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(self.origin, trust_remote_code=False)
        if _is_made_up(tokenizer, self.origin):
            raise InputError(f"{self.origin} has no tokenizer; give arrays")
        return tokenizer

    @cached_property
    def _for_images(self) -> Any:
        processor = load(self.origin)
        return getattr(processor, "image_processor", processor)

    @cached_property
    def _for_sounds(self) -> Any:
        from transformers import AutoFeatureExtractor

        return AutoFeatureExtractor.from_pretrained(self.origin, trust_remote_code=False)


def load(origin: str) -> Any:
    """Load the processor of a name or a folder. None of its own code is run."""
    import transformers

    return transformers.AutoProcessor.from_pretrained(origin, trust_remote_code=False)


def copy_processor(origin: str, folder: Path) -> None:
    """Save those parts of a model's processor that the model really has."""
    import transformers

    try:
        processor = load(origin)
    except (OSError, ValueError, ImportError, TypeError):  # A model may have none.
        return
    parts = [processor]
    tokenizer = getattr(processor, "tokenizer", processor)
    is_tokenizer = isinstance(tokenizer, transformers.PreTrainedTokenizerBase)
    if is_tokenizer and _is_made_up(tokenizer, origin):
        names = "image_processor", "feature_extractor"
        parts = [getattr(processor, name) for name in names if hasattr(processor, name)]
    for part in parts:
        part.save_pretrained(folder)


def _is_made_up(tokenizer: Any, origin: str) -> bool:
    """Return whether a tokenizer is the stand-in that transformers builds where there is none."""
    from transformers.utils import cached_file

    def exists(name: str) -> bool:
        try:
            return bool(cached_file(origin, name, local_files_only=True))
        except OSError:
            return False

    is_empty = len(tokenizer) <= len(tokenizer.all_special_tokens) + 1
    # A tokenizer of bytes needs no file, and an unusual vocabulary is named by the configuration.
    names = [*tokenizer.vocab_files_names.values()]
    has_file = not names or any(map(exists, [*names, "tokenizer.json", "tokenizer_config.json"]))
    return is_empty or not has_file


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Keep transformers from printing warnings and progress bars within the block."""
    from transformers.utils import logging

    with _switching:
        verbosity = logging.get_verbosity()
        has_bars = logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            if has_bars:
                logging.enable_progress_bar()


def _tokens(text: Text, tokenizer: Any) -> Any:
    found = tokenizer(str(text), return_tensors="np")
    if not found["input_ids"].size:
        raise InputError("the text gives no tokens: it is empty, or the tokenizer is missing")
    return found


def _features(sound: Sound, extractor: Any) -> Any:
    from scipy.signal import resample_poly

    rate = extractor.sampling_rate

    def features_of(samples: Array) -> Any:
        return extractor(samples, sampling_rate=rate, return_tensors="np")

    seconds = len(sound.samples) / sound.rate
    limit = getattr(extractor, "chunk_length", None) or getattr(extractor, "max_length_s", None)
    if limit and seconds > limit:
        raise InputError(
            f"{sound.name} lasts {seconds:.0f} s, and the model takes at most {limit} s; "
            "give it in parts"
        )
    samples = resample_poly(sound.samples, rate, sound.rate).astype(np.float32)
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
