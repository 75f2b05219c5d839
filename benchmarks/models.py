"""A scan beside one forward pass, its growth with depth, and the cost of the guards."""

import copy
import runpy
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil
import torch
import transformers

import normscope as ns
from benchmarks.measuring import race, table
from normscope.models.scan_settings import ScanSettings
from normscope.models.scanner import Scanner

_NAME = "distilbert/distilgpt2"
_TOKENS = 128
_TURNS = 3
_STAGES = {
    "Running the model narrow": "The layers' reports",
    "Finding the causes": "Both verdicts",
    "Planning and checking a fix": "Their causes",
    "Weighing the layers": "The fix, measured",
    "": "The likeliest layers' effects",
}
"""What is finished, by the work that comes next."""


def _tokens() -> torch.Tensor:
    """Return real prose: the start of this project's own manual."""
    text = (Path(__file__).parents[1] / "docs/window.md").read_text("utf-8")
    tokenizer = transformers.AutoTokenizer.from_pretrained(_NAME)
    return tokenizer(text, truncation=True, max_length=_TOKENS, return_tensors="pt").input_ids


def _stage_seconds(model: torch.nn.Module, tokens: torch.Tensor) -> dict[str, float]:
    """Return the median time from the start of a scan to the end of each stage."""
    turns = []
    for _ in range(_TURNS):
        started = time.perf_counter()
        reached = {}
        for step in Scanner(model, tokens).steps(ScanSettings(), "likeliest"):
            reached.setdefault(_STAGES.get(step.next_work), time.perf_counter() - started)
        turns.append(reached)
    return {stage: statistics.median(each[stage] for each in turns) for stage in _STAGES.values()}


def _forward(model: torch.nn.Module, tokens: torch.Tensor) -> Callable[[], object]:
    return torch.no_grad()(lambda: model(tokens))


def _added_memory(work: Callable[[], object]) -> int:
    """Return the most resident memory that some work adds. tracemalloc does not see PyTorch's."""
    process = psutil.Process()
    done = threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    work()
    done.set()
    return max(sizes) - sizes[0]


def _depths(model: torch.nn.Module, tokens: torch.Tensor) -> Iterator[tuple[object, ...]]:
    """Time the model, and the same with each of its middle blocks copied to twice the depth."""
    blocks = model.transformer.h
    deep = copy.deepcopy(model)
    order = [0, 1, 2, 3, 3, 3, 3, 4, 4, 4, 4, 5]
    deep.transformer.h = torch.nn.ModuleList(copy.deepcopy(blocks[i]) for i in order)
    deep.config.n_layer = len(order)
    first, second = (_stage_seconds(each, tokens) for each in (model, deep))
    one_pass = race({"": _forward(model, tokens)})[""] / 1000
    for stage, seconds in first.items():
        yield stage, seconds, seconds / one_pass, second[stage] / seconds
    only_mixed = {each: partial(ns.scan, each, tokens, target="mixed") for each in (model, deep)}
    ms = race(only_mixed, _TURNS)
    seconds = ms[model] / 1000
    yield "`mixed` alone, which works", seconds, seconds / one_pass, ms[deep] / ms[model]


def _guards(model: torch.nn.Module, tokens: torch.Tensor) -> Iterator[tuple[object, ...]]:
    with tempfile.TemporaryDirectory() as folder:
        ns.scan(model, tokens).write_fixed(f"{folder}/fix.py")
        fixed = runpy.run_path(f"{folder}/fix.py")["apply"](copy.deepcopy(model))
    for count in 1, _TOKENS:
        ms = race(
            {
                name: _forward(each, tokens[:, :count])
                for name, each in (("plain", model), ("fixed", fixed))
            }
        )
        yield count, ms["plain"], ms["fixed"], ms["fixed"] / ms["plain"]


def main() -> None:
    ns.set_threads()
    model = transformers.AutoModelForCausalLM.from_pretrained(_NAME, use_cache=False)
    tokens = _tokens()
    ns.scan(model, tokens, effect=False)
    size = sum(each.numel() * each.element_size() for each in model.parameters())
    added = _added_memory(lambda: ns.scan(model, tokens))
    table(
        "Memory",
        "The model, MB | With a whole scan, MB | Ratio",
        [(size / 1e6, (size + added) / 1e6, 1 + added / size)],
    )
    headings = "Finished | Seconds | Forward passes | At twice the depth / this"
    table(f"DistilGPT2 on {_TOKENS} tokens", headings, _depths(model, tokens))
    table("The guards in fp32", "Tokens | ms | With guards | Ratio", _guards(model, tokens))
