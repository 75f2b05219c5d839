"""Batches as a PyTorch model takes them, and plausible ones where none are given."""

import difflib
import inspect
from functools import partial
from typing import Any

import numpy as np
import torch

from normscope.errors import InputError
from normscope.models.inputs import processors
from normscope.models.inputs.batches import Batch, Given

_TOKENS = 16
_SIDE = 64


def prepared(model: torch.nn.Module, given: Given, processor: processors.Processor) -> Batch:
    """Return a batch as the model takes it.

    NumPy's arrays become tensors on the model's device, and its floats take the model's type.
    """
    if is_hugging_face(model):
        from normscope.models.pytorch import hugging_face

        return hugging_face.prepared(model, given, processor, partial(_as_tensors, model))
    if not isinstance(given, Batch):
        raise InputError("only a Hugging Face model takes a text, an image or a sound; give arrays")
    return _as_tensors(model, given)


def kinds_taken(model: torch.nn.Module) -> frozenset[str]:
    """Return which of "text", "image" and "sound" a model takes."""
    names = inspect.signature(model.forward).parameters if is_hugging_face(model) else ()
    return processors.kinds_taken(names)


def made_up(model: torch.nn.Module) -> Given:
    """Make up a batch from what the model says about itself, or else from its first weights."""
    if is_hugging_face(model):
        from normscope.models.pytorch import hugging_face

        return hugging_face.made_up(model)
    rng = np.random.default_rng(0)
    first = next((each for each in model.modules() if list(each.parameters(recurse=False))), None)
    if isinstance(first, torch.nn.Embedding):
        return Batch((rng.integers(first.num_embeddings, size=(1, _TOKENS)),), {})
    if hasattr(first, "in_channels"):
        shape = (1, first.in_channels, *(_SIDE for _ in first.kernel_size))  # type: ignore[union-attr]
    elif width := getattr(first, "in_features", None) or getattr(first, "embed_dim", None):
        shape = (_TOKENS, width)
    elif hasattr(first, "normalized_shape"):
        shape = (_TOKENS, *first.normalized_shape)  # type: ignore[union-attr]
    else:
        raise InputError(f"cannot tell what {type(model).__name__} takes; give it inputs")
    return Batch((rng.standard_normal(shape),), {})


def is_hugging_face(model: torch.nn.Module) -> bool:
    return any(cls.__name__ == "PreTrainedModel" for cls in type(model).__mro__)


def _as_tensors(model: torch.nn.Module, batch: Batch) -> Batch:
    own = (each for each in (*model.parameters(), *model.buffers()) if each.is_floating_point())
    like = next(own, torch.empty(0))

    def converted(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if value.dtype.kind not in "biuf":
                raise InputError(f"an input holds {value.dtype} values, not real numbers")
            value = torch.from_numpy(value.astype(value.dtype.newbyteorder("="), "C"))
            value = value.to(like.dtype) if value.is_floating_point() else value
        return value.to(like.device) if isinstance(value, torch.Tensor) else value

    named = {name: converted(value) for name, value in batch.named.items()}
    return _bound(model, Batch(tuple(map(converted, batch.positional)), named))


def _bound(model: torch.nn.Module, batch: Batch) -> Batch:
    """Check a batch's names against the model's arguments.

    Many models take any keyword, and would ignore a misspelt one.
    """
    parameters = inspect.signature(model.forward).parameters.values()
    names = [each.name for each in parameters if each.kind < each.VAR_KEYWORD]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    has_first = batch.positional or batch.named.keys() & names
    for name in (name for name in batch.named if name not in names):
        is_close = difflib.get_close_matches(name, names, cutoff=0.85)
        if names and (not takes_any or is_close or not has_first):
            raise InputError(f"the model has no input {name!r}; it takes {', '.join(names[:8])}")
    return batch
