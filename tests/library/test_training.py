"""The networks against PyTorch, and what the lessons say of them, for other seeds."""

import numpy as np
import pytest

from normscope.training.network import first_weights
from normscope.training.run import TrainingRun
from normscope.training.settings import TrainingSettings


def twin_of(learner, settings):
    """The same network in PyTorch, with its first weights."""
    torch = pytest.importorskip("torch")
    nn = torch.nn
    name = learner.network.design.name
    kind = {"none": nn.Identity, "batch": nn.BatchNorm1d, "rms": nn.RMSNorm}.get(name, nn.LayerNorm)
    activation = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU}[settings.activation]

    def norm(wanted=True):
        return kind(32, eps=settings.eps) if wanted else nn.Identity()

    class Skipped(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    linears = []
    for matrix, offset in first_weights(settings, np.random.default_rng(settings.seed).spawn(3)[1]):
        linears.append(linear := nn.Linear(*matrix.shape))
        linear.weight.data = torch.tensor(matrix.T)
        linear.bias.data = torch.tensor(offset)
    *hidden, head = linears
    if settings.network == "plain":
        modules = [part for each in hidden for part in (each, norm(), activation())]
    else:
        modules = [hidden[0]]
        for first, second in zip(hidden[1::2], hidden[2::2], strict=True):
            modules += [
                Skipped(norm(name == "pre"), first, activation(), second),
                norm(name == "post"),
            ]
        modules.append(norm(name == "pre"))
    return nn.Sequential(*modules, head).double()


_RESIDUAL = {"precision": "fp64", "network": "residual", "depth": 3}


@pytest.mark.parametrize(
    ("fields", "tolerance"),
    [
        ({"precision": "fp64"}, 1e-8),
        ({"precision": "fp64", "activation": "gelu", "data": "rings", "depth": 2}, 1e-8),
        (_RESIDUAL | {"weight_scale": 0.5}, 1e-8),
        (_RESIDUAL | {"optimizer": "adam", "learning_rate": 0.01, "warm_up": 20}, 1e-7),
        ({"activation": "silu", "data": "checkers", "depth": 2, "eps": 0.01}, 1e-5),
    ],
)
def test_the_first_50_losses_and_the_predictions_are_those_of_pytorch(fields, tolerance):
    torch = pytest.importorskip("torch")
    run = TrainingRun(settings := TrainingSettings(**fields))
    twins = [twin_of(learner, settings) for learner in run.learners]
    batches = []
    for _ in range(50):
        batches.append([torch.tensor(each) for each in run.batch])
        run.step()
    for learner, twin in zip(run.learners, twins, strict=True):
        descent = torch.optim.SGD(twin.parameters(), settings.learning_rate, 0.9)
        losses = []
        if settings.optimizer == "adam":
            descent = torch.optim.Adam(twin.parameters(), settings.learning_rate)
        rates = torch.optim.lr_scheduler.LambdaLR(
            descent, lambda step: min(1, (step + 1) / (settings.warm_up or 1))
        )
        for places, classes in batches:
            loss = torch.nn.functional.binary_cross_entropy_with_logits(twin(places)[:, 0], classes)
            descent.zero_grad()
            loss.backward()
            descent.step()
            rates.step()
            losses.append(loss.item())
        np.testing.assert_allclose(learner.losses[:50], losses, rtol=tolerance)
        places = run.test_points().places
        expected = twin.eval()(torch.tensor(places))[:, 0].detach()
        np.testing.assert_allclose(learner.network.logits(places), expected, atol=100 * tolerance)
        expected = twin.train()(torch.tensor(places))[:, 0].detach()
        found = learner.network.logits(places, "training")
        np.testing.assert_allclose(found, expected, atol=100 * tolerance)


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
    run, learners = trained(steps, learns, **fields, seed=seed)
    found = {name: each.accuracy(run.test_points()) for name, each in learners.items()}
    assert {name: share > 0.75 for name, share in found.items()} == learns, found


def trained(steps, names, **fields):
    run = TrainingRun(TrainingSettings(**fields))
    run.learners = [each for each in run.learners if each.network.design.name in names]
    for _ in range(steps):
        run.step()
    return run, {each.network.design.name: each for each in run.learners}


@pytest.mark.parametrize("seed", range(6))
def test_what_the_lesson_on_residual_blocks_says(seed):
    def right(name, **fields):
        run, learners = trained(400, [name], network="residual", seed=seed, **fields)
        return learners[name].accuracy(run.test_points())

    _, first = trained(0, ["none", "pre", "post"], network="residual", seed=seed)
    none, pre, post = (each.network.hidden[-1].output.std() for each in first.values())
    assert none > 10 * pre > 20 * post
    assert right("none") < 0.2 < 0.85 < right("pre")
    assert (cold := right("post", optimizer="adam")) < 0.6
    assert right("pre", optimizer="adam") > 0.77
    assert right("post", optimizer="adam", warm_up=1000) > cold + 0.15


@pytest.mark.parametrize("seed", range(6))
def test_what_the_lesson_on_training_and_evaluation_says(seed):
    run, learners = trained(300, ["batch"], depth=4, seed=seed)
    batch = learners["batch"]
    points = run.test_points()
    shifted = run.test_points(0.5)
    assert min(batch.accuracy(points), batch.accuracy_in_training_mode(points, 400)) > 0.95
    assert batch.accuracy_in_training_mode(points, 4) < 0.7
    assert batch.accuracy(shifted) < 0.8 < 0.95 < batch.accuracy_in_training_mode(shifted, 400)


@pytest.mark.parametrize("seed", range(6))
def test_what_the_lesson_on_loss_scaling_says(seed):
    def networks(**fields):
        run = TrainingRun(TrainingSettings(weight_scale=0.2, seed=seed, **fields))
        return [each.network for each in run.learners]

    exact = networks()[0].hidden[0].dense.of_output
    plain, *normed = networks(gradient_format="fp16")
    assert plain.hidden[0].dense.lost > 0.7 > 0.01 > plain.hidden[-1].dense.lost
    assert plain.hidden[0].dense.lost == pytest.approx(
        np.mean(exact[exact != 0].astype("f2") == 0), abs=0.1
    )
    assert max(each.hidden[0].dense.lost for each in normed) < plain.hidden[0].dense.lost / 2
    scaled, too_far = (networks(gradient_format="fp16", loss_scale=s)[0] for s in (1e4, 1e9))
    assert scaled.hidden[0].dense.lost < 0.01
    assert (scaled.has_overflowed, too_far.has_overflowed) == (False, True)
