"""Every run of a scan starts alike, and the model, its inputs and the process stay as they were."""

import copy
import random
import threading

import numpy as np
import pytest

import normscope as ns
from torch_models import WIDTH, Step, around, fixed, linear, loss, nn, noise, torch


def in_a_buffer(self, x):
    return self.a(self.level.add_(x))


def in_a_new_buffer(self, x):
    self.level = self.level + x
    return self.a(self.level)


def in_a_list(self, x):
    self.seen.append(x)
    return self.a(sum(self.seen))


def in_a_counter(self, x):
    self.calls += 1
    return self.a(x * self.calls)


def in_a_weight(self, x):
    self.a.weight.data.mul_(2)
    return self.a(x)


def in_the_input(self, x):
    return self.a(x.mul_(2))


def in_random_numbers(self, x):
    drawn = random.random() + np.random.rand() + torch.randn(x.shape, dtype=x.dtype)
    return self.a(x + drawn + torch.rand_like(x))


@pytest.mark.parametrize(
    "code",
    [
        *(in_a_buffer, in_a_new_buffer, in_a_list, in_a_counter),
        *(in_a_weight, in_the_input, in_random_numbers),
    ],
)
def test_state_raises_no_alarm_and_is_left_as_it_was(code):
    model = Step(code, a=linear(1), level=torch.zeros(noise().shape))
    x = noise()
    model.seen = []
    model.calls = 0
    model.lock = threading.Lock()
    before = copy.deepcopy(model.state_dict())
    seeds = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    scan = ns.scan(model, [x, x])
    assert max(each.effect for each in scan.verdicts.values()) < 0.002
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (model.seen, model.calls, x.equal(noise())) == ([], 0, True)
    now = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert now == seeds


def test_a_cache_of_transformers_is_copied_and_narrowed_for_each_run():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=12, num_hidden_layers=1, **sizes)
    model = transformers.LlamaForCausalLM(config).eval()
    cache = model(torch.tensor([[2, 5, 6]]), use_cache=True).past_key_values
    scan = ns.scan(model, {"input_ids": torch.tensor([[7]]), "past_key_values": cache})
    assert (scan.fails, scan.is_complete, cache.get_seq_length()) == (False, True, 3)


def compiled_whole(model):
    return torch.compile(model, backend="eager")


def compiled_part(model):
    model[1] = torch.compile(model[1], backend="eager")
    return model


def compiled_in_place(model):
    model.compile(backend="eager")
    return model


@pytest.mark.parametrize("compiled", [compiled_whole, compiled_part, compiled_in_place])
def test_a_compiled_model_is_scanned_as_its_module_and_spoils_nothing(compiled, tmp_path):
    plain = around(nn.LayerNorm(WIDTH))
    x = 500 * noise()
    graphs = []
    model = compiled(copy.deepcopy(plain))
    try:
        scan = ns.scan(model, x)
        assert scan.verdicts == ns.scan(plain, x).verdicts
        assert loss(plain(x), fixed(scan, model, tmp_path)(x)) < 1e-5
        torch.compiler.reset()
        torch.compile(around(nn.ReLU()), backend=lambda graph, _: graphs.append(graph) or graph)(x)
    finally:
        torch.compiler.reset()
    assert len(graphs) == 1


def test_a_scan_runs_within_inference_mode():
    model = around(nn.Sequential(nn.LayerNorm(WIDTH), nn.Softplus()))
    with torch.inference_mode():
        inside = ns.scan(model, 500 * noise())
    assert inside.verdicts == ns.scan(model, 500 * noise()).verdicts
