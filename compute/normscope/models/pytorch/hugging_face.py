"""Hugging Face models: loading one, and giving it a text or an image. No code of theirs is run."""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import transformers

from normscope import files
from normscope.errors import InputError
from normscope.models.inputs import processors
from normscope.models.inputs.batches import Batch, Given, ImageInput, Text
from normscope.models.inputs.processors import Processor
from normscope.models.inputs.sounds import Sound
from normscope.models.pytorch.copies import changed_batch
from normscope_resources import SAMPLES

_SENTENCE = Text("A thermometer that reads only to the nearest degree can tell summer from winter.")
_TOKENS = 16
_DECODED = 8
_SAMPLES = 16_000
_SIDE = 224
_OFF = {"USE_HUB_KERNELS": "NO", "DISABLE_SAFETENSORS_CONVERSION": "1"}
"""Unless told, transformers fetches and runs kernels, and asks the hub to convert a .bin file."""


def load(name: str) -> tuple[torch.nn.Module, str]:
    """Load a model in fp32. Also return the name of any part of its file that was not loaded.

    The configuration names the model's class. If that has a head which was never saved, or
    is not one of transformers', the class for its `model_type` takes its place.
    """
    with processors.quietly(), _without_remote_code():
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        named = _named_class(config)
        model, missing, unused = _loaded(named or _usual_class(config), name)
        if named and missing and not any(map(_is_in_body(model), missing)):
            model, missing, unused = _loaded(transformers.AutoModel, name)
        elif named:
            unused = []
    if missing:
        raise InputError(
            f"cannot load {name}: it lacks {len(missing)} weights, such as {missing[0]}"
        )
    return model, ", ".join(dict.fromkeys(key.partition(".")[0] for key in unused))


def _loaded(cls: Any, name: str) -> tuple[Any, list[str], list[str]]:
    """Return the model, the weights that its file lacks, and those that it has no use for."""
    model, report = cls.from_pretrained(
        name,
        dtype=torch.float32,
        trust_remote_code=False,
        attn_implementation=None,  # The configuration could name a repository of kernels.
        experts_implementation=None,
        output_loading_info=True,
    )
    missing, unused = (
        sorted(each for each in report[f"{kind}_keys"] if _is_needed(each))
        for kind in ("missing", "unexpected")
    )
    return model, missing, unused


def _is_needed(weight: str) -> bool:
    """Return whether a weight must be in the model's file.

    Some weights serve only in training, and many files leave out the pooler.
    """
    return not any(part in weight for part in ("masked_spec_embed", "pooler.", "position_ids"))


def _is_in_body(model: Any) -> Callable[[str], bool]:
    return lambda key: model.base_model is model or key.startswith(f"{model.base_model_prefix}.")


def _named_class(config: Any) -> Any:
    cls = getattr(transformers, config.architectures[0], None) if config.architectures else None
    return cls if isinstance(cls, type) and issubclass(cls, transformers.PreTrainedModel) else None


def _usual_class(config: Any) -> Any:
    if getattr(config, "auto_map", None):
        raise InputError("this model needs code of its own, and no such code is run")
    is_timm = config.model_type == "timm_wrapper"
    return transformers.AutoModelForImageClassification if is_timm else transformers.AutoModel


@contextlib.contextmanager
def _without_remote_code() -> Iterator[None]:
    before = {name: os.environ[name] for name in _OFF if name in os.environ}
    os.environ.update(_OFF)
    try:
        yield
    finally:
        for name in _OFF:
            os.environ.pop(name, None)
        os.environ.update(before)


def prepared(
    model: Any, given: Given, processor: Processor, as_tensors: Callable[[Batch], Batch]
) -> Batch:
    """Return a batch as the model takes it.

    A decoder that is given nothing to read gets the first tokens of its own answer.
    """
    batch = as_tensors(given if isinstance(given, Batch) else _processed(model, given, processor))
    _check_length(model, batch)
    has_target = any(name == "labels" or name.startswith("decoder_input") for name in batch.named)
    if not model.config.is_encoder_decoder or has_target or len(batch.positional) > 1:
        return batch
    start = _first_token(model)
    if start is None:
        return batch
    first = next(iter((*batch.positional, *batch.named.values())))
    tokens = torch.full((len(first), 1), start, device=first.device)
    for _ in range(_DECODED):
        positional, named = changed_batch(batch, torch.clone)
        output = model(*positional, **named, decoder_input_ids=tokens)
        if (logits := getattr(output, "logits", None)) is None or logits.ndim != 3:
            break
        tokens = torch.hstack([tokens, logits[:, -1:].argmax(-1)])
    return Batch(batch.positional, batch.named | {"decoder_input_ids": tokens})


def _check_length(model: Any, batch: Batch) -> None:
    """Refuse more tokens than the model's table of positions has rows for."""
    tokens: Any = batch.named.get("input_ids", next(iter(batch.positional), None))
    limit = getattr(model.config, "max_position_embeddings", None)
    if not (limit and model.main_input_name == "input_ids" and getattr(tokens, "ndim", 0) == 2):
        return
    for name, table in model.named_modules():
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None):
            limit = table.num_embeddings - table.padding_idx - 1  # RoBERTa counts on from it.
    if tokens.shape[1] > limit:
        raise InputError(
            f"the input has {tokens.shape[1]:,} tokens, and the model takes at most {limit:,}; "
            "shorten it, or give it in parts"
        )


def _first_token(model: Any) -> int | None:
    """Return the token that a decoder starts from, or None if it reads no tokens."""
    if "decoder_input_ids" not in inspect.signature(model.forward).parameters:
        return None
    configs = getattr(model, "generation_config", None), model.config
    starts = (getattr(each, "decoder_start_token_id", None) for each in configs)
    return next((start for start in starts if start is not None), 0)


def _processed(model: Any, given: Text | ImageInput | Sound, processor: Processor) -> Batch:
    return Batch((), processor.arrays(given, input_names(model)))


def input_names(model: Any) -> list[str]:
    return list(inspect.signature(model.forward).parameters)


def made_up(model: Any) -> Given:
    """Return a sentence or a photograph if the model has a processor for it, and noise if not."""
    cat = ImageInput(files.load(SAMPLES["chelsea"].path), "of a cat")
    real = {"input_ids": _SENTENCE, "pixel_values": cat}.get(name := model.main_input_name)
    if real and model.name_or_path:
        with contextlib.suppress(OSError, ValueError, ImportError):
            _processed(model, real, Processor(model.name_or_path))  # type: ignore[arg-type]
            return real  # type: ignore[return-value]
    return Batch((), {name: _noise(name, model.config)})


def _noise(name: str, config: Any) -> Any:
    rng = np.random.default_rng(0)
    match name:
        case "input_ids":
            return rng.integers(config.get_text_config().vocab_size, size=(1, _TOKENS))
        case "pixel_values":
            sides = np.broadcast_to(getattr(config, "image_size", _SIDE), 2)
            return rng.standard_normal((1, getattr(config, "num_channels", 3), *sides))
        case "input_values":
            return rng.standard_normal((1, _SAMPLES))
        case "input_features" if hasattr(config, "max_source_positions"):
            return rng.normal(0, 0.5, (1, config.num_mel_bins, 2 * config.max_source_positions))
    raise InputError(f"cannot make up {name}; give the model inputs")
