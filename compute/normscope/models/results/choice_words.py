"""Words for the top choices that a narrow model keeps or changes."""

import json
import math

from normscope.models.facts.choices import ChangedChoice, Choices
from normscope.models.facts.outputs import WHOLE
from normscope.models.results.findings import Findings


def clause(choices: Choices) -> str:
    """Return a clause such as "it changes the top choice in 4 of 57 positions"."""
    if not choices.changed:
        where = f" in all {choices.positions:,} positions" if choices.positions > 1 else ""
        return f"it keeps the top choice{where.replace('all 2 ', 'both ')}"
    where = f" in {choices.changed:,} of {choices.positions:,} positions"
    ties = " (all near ties)" if choices.changed > 1 else " (a near tie)"
    words = f"it changes the top choice{where if choices.positions > 1 else ''}"
    return words if choices.clear else words + ties


def about_change(scan: Findings, change: ChangedChoice) -> str:
    """Return a sentence on where the clearest choice changes, and from what to what."""
    places = []
    if math.prod(change.shape[:-1]) > 1:
        token = f" ({_quoted(change.token)})" if change.token else ""
        places.append(f"position {change.row + 1:,}{token}")
    if change.output not in (WHOLE, "logits"):
        places.append(f'"{change.output}"')
    if scan.batches > 1:
        places.append(scan.name_of_input(change.batch))
    before, after = _with_probabilities(change)
    where = f", in {' of '.join(places)}," if places else ""
    return f"The clearest change{where} is from {before} to {after}."


def _with_probabilities(change: ChangedChoice) -> list[str]:
    shares = [f"{each:.0%}" if each >= 0.005 else "under 1%" for each in change.probabilities]
    if change.names:
        names = list(map(_quoted, change.names))
    elif change.classes:
        names = [f"class {each}" for each in change.classes]
    else:
        names = ["one choice", "another"]
    return [f"{name} ({share})" for name, share in zip(names, shares, strict=True)]


def _quoted(word: str) -> str:
    """Return a label or a token in quotes, with a line break or the like spelt out."""
    return json.dumps(word, ensure_ascii=False)
