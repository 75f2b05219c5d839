"""The four networks against PyTorch, and what the lessons say of them, for other seeds."""

import numpy as np
import pytest

from normscope.training.run import TrainingRun
from normscope.training.settings import TrainingSettings


def twin_of(learner, settings):
    """The same network in PyTorch, with its first weights."""
    torch = pytest.importorskip("torch")
    nn, network, modules = torch.nn, learner.network, []
    norm = {"none": nn.Identity, "batch": nn.BatchNorm1d, "layer": nn.LayerNorm, "rms": nn.RMSNorm}
    activation = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU}[settings.activation]
    for layer in network.layers:
        linear = nn.Linear(*layer.parameters["matrix"].shape)
        linear.weight.data = torch.tensor(layer.parameters["matrix"].T)
        linear.bias.data = torch.tensor(layer.parameters["offset"])
        modules += [linear, norm[network.norm.name](32, eps=settings.eps), activation()]
    return nn.Sequential(*modules[:-2]).double()


@pytest.mark.parametrize(
    ("fields", "tolerance"),
    [
        ({"precision": "fp64"}, 1e-8),
        ({"precision": "fp64", "activation": "gelu", "data": "rings", "depth": 2}, 1e-8),
        ({"activation": "silu", "data": "checkers", "depth": 2, "eps": 0.01}, 1e-5),
    ],
)
def test_the_first_50_losses_and_the_predictions_are_those_of_pytorch(fields, tolerance):
    torch = pytest.importorskip("torch")
    run = TrainingRun(settings := TrainingSettings(**fields))
    twins, batches = [twin_of(learner, settings) for learner in run.learners], []
    for _ in range(50):
        batches.append([torch.tensor(each) for each in run.batch])
        run.step()
    for learner, twin in zip(run.learners, twins, strict=True):
        descent, losses = torch.optim.SGD(twin.parameters(), lr=0.02, momentum=0.9), []
        for places, classes in batches:
            loss = torch.nn.functional.binary_cross_entropy_with_logits(twin(places)[:, 0], classes)
            descent.zero_grad()
            loss.backward()
            descent.step()
            losses.append(loss.item())
        np.testing.assert_allclose(learner.losses[:50], losses, rtol=tolerance)
        places = run.test_points.places
        expected = twin.eval()(torch.tensor(places))[:, 0].detach()
        np.testing.assert_allclose(learner.network.logits(places), expected, atol=100 * tolerance)


@pytest.mark.parametrize("seed", [1, 2])  # The lessons' own test has seed 0.
@pytest.mark.parametrize(
    ("fields", "steps", "learns"),
    [
        ({}, 300, {"none": True}),
        ({"weight_scale": 0.3}, 300, {"none": False, "batch": True}),
        ({"weight_scale": 2.5}, 300, {"none": False, "batch": True, "layer": True, "rms": True}),
        ({"learning_rate": 0.3}, 300, {"none": False, "batch": True, "layer": False, "rms": False}),
        ({"depth": 4}, 300, {"batch": True}),
        (
            {"depth": 4, "batch_size": 2, "learning_rate": 0.002},
            1500,
            {"batch": False, "layer": True, "rms": True},
        ),
    ],
)
def test_who_learns_the_spirals(fields, steps, learns, seed):
    run = TrainingRun(TrainingSettings(**fields, seed=seed))
    run.learners = [each for each in run.learners if each.network.norm.name in learns]
    for _ in range(steps):
        run.step()
    found = {each.network.norm.name: each.accuracy(run.test_points) for each in run.learners}
    assert {name: share > 0.75 for name, share in found.items()} == learns, found
