"""A scan beside one forward pass, and its memory at two depths. DistilGPT2 is downloaded."""

import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import torch
import transformers

import normscope as ns
from benchmarks.measuring import race, table

_NAME, _TOKENS = "distilbert/distilgpt2", 512


def _tokens() -> torch.Tensor:
    """Real prose: the start of this project's own manual."""
    text = (Path(__file__).parents[1] / "docs/window.md").read_text("utf-8")
    tokenizer = transformers.AutoTokenizer.from_pretrained(_NAME)
    return tokenizer(text, truncation=True, max_length=_TOKENS, return_tensors="pt").input_ids


def _times(tokens: torch.Tensor) -> Iterator[tuple[object, ...]]:
    model = transformers.AutoModelForCausalLM.from_pretrained(_NAME)
    rivals = {
        "One forward pass": torch.no_grad()(lambda: model(tokens)),
        "Scan": lambda: ns.scan(model, tokens, effect=False),
        "Scan, without widening": lambda: ns.scan(model, tokens, widen=False, effect=False),
    }
    ms = race(rivals, 5, 1)
    return ((name, each, each / ms["One forward pass"]) for name, each in ms.items())


def _memory(blocks: int, tokens: torch.Tensor) -> tuple[object, ...]:
    """Whatever a scan holds is in NumPy's buffers, which tracemalloc sees."""
    model = transformers.GPT2Model(transformers.GPT2Config(n_layer=blocks, use_cache=False))
    tracemalloc.start()
    layers = ns.scan(model, tokens, effect=False).layers
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return len(layers), len(layers) * _TOKENS * model.config.n_embd * 4 / 1e6, peak / 1e6


def main() -> None:
    ns.set_threads()
    tokens = _tokens()
    table(f"DistilGPT2 on {_TOKENS} tokens, without effects", "Work | ms | Passes", _times(tokens))
    rows = (_memory(blocks, tokens) for blocks in (2, 20))
    table("Random GPT-2 models", "Layers | Their inputs, MB | Peak allocation, MB", rows)
