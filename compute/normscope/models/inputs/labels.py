"""Words for a model's choices: its labels, or the tokens of its vocabulary and of its input."""

import contextlib
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from normscope.models.facts.choices import ChangedChoice
from normscope.models.inputs.processors import Processor

_PADDED_VOCABULARY = 1.05
"""A model may have a few more logits than its tokenizer has tokens."""


def labels_beside(folder: str) -> Mapping[int, str]:
    """Return the labels in a folder's config.json; none if it has none."""
    with contextlib.suppress(OSError, ValueError, LookupError, AttributeError, TypeError):
        labels = json.loads(Path(folder, "config.json").read_bytes())["id2label"] if folder else {}
        return {int(number): str(label) for number, label in labels.items()}
    return {}


def with_words(
    choice: ChangedChoice,
    labels: Mapping[int, str],
    processor: Processor,
    inputs: Mapping[str, Any],
) -> ChangedChoice:
    """Return a choice with its names, and the token of the input at which it was made."""
    tokens = inputs.get("decoder_input_ids", inputs.get("input_ids"))
    shape = tuple(getattr(tokens, "shape", ()))
    tokenizer = processor.tokenizer
    if not ((classes := choice.classes) and choice.shape):
        return choice
    count = choice.shape[-1]
    if tokenizer and choice.shape[:-1] == shape != ():
        choice = replace(choice, token=tokenizer.decode([int(tokens.reshape(-1)[choice.row])]))
    if count == 1:
        names = [("yes", "no")[each] for each in classes]
    elif tokenizer and choice.shape == shape and _points_into_the_input(choice.output):
        row = tokens.reshape(math.prod(shape[:-1]), -1)[choice.row]
        names = [tokenizer.decode([int(row[each])]) for each in classes]
    elif sorted(labels) == list(range(count)):
        names = [labels[each] for each in classes]
    elif tokenizer and len(tokenizer) <= count <= _PADDED_VOCABULARY * len(tokenizer):
        names = [tokenizer.decode([each]) for each in classes]
    else:
        return choice
    return replace(choice, names=(names[0], names[1]))


def _points_into_the_input(output: str) -> bool:
    return output.endswith(("start_logits", "end_logits"))
