import numpy as np
import pytest
import torch
from oracles import each_pair, torch_path

import thalweg as tw
from thalweg.rules import maximum, sign

BOWL = tw.Formula("(x - 1)^2 + 3(y + x^2)^2 + sin(x*y)")


def updates(optimizer, x0, gradient, steps):
    x = np.array(x0, float)
    path = [x.copy()]
    for _ in range(steps):
        optimizer.update(x, np.array(gradient(x), float))
        path.append(x.copy())
    return np.array(path)


@each_pair
@pytest.mark.parametrize("decay", [{}, {"weight_decay": 0.1}])
def test_equals_torch_through_update_and_minimize(rule, settings, oracle, options, decay):
    expected = torch_path(oracle, options | decay, [0.5, 1.0], BOWL.gradient, 50)
    ours = updates(rule(**settings | decay), [0.5, 1.0], BOWL.gradient, 50)
    np.testing.assert_allclose(ours, expected, atol=1e-10, rtol=0)
    result = tw.minimize(
        BOWL, [0.5, 1.0], rule(**settings | decay), gtol=0, maxiter=50, record=True
    )
    np.testing.assert_array_equal(result.path, ours)


@each_pair
def test_float32_follows_torch(rule, settings, oracle, options):
    random = np.random.default_rng(0)
    x = random.standard_normal(70_003, np.float32)  # several pieces, two threads and a ragged end
    tensor = torch.tensor(x, requires_grad=True)
    ours, theirs = rule(**settings), oracle([tensor], **options)
    for _ in range(5):
        g = random.standard_normal(len(x), np.float32)
        tensor.grad = torch.tensor(g)
        ours.update(x, g)
        theirs.step()
    np.testing.assert_allclose(x, tensor.detach(), atol=2e-6)


def test_momentum_is_the_textbook_velocity():
    x, v = 1.0, 0.0
    for _ in range(30):
        v = 0.9 * v - 0.1 * 2 * x
        x += v
    assert updates(tw.Momentum(lr=0.1), [1], lambda x: 2 * x, 30)[-1] == pytest.approx(x, abs=1e-14)


def test_nesterov_looks_ahead_of_the_textbook():
    x, v = np.array([1.0, -2.0]), 0.0
    optimizer, params = tw.Nesterov(lr=0.02), {"w": [x.copy()]}
    np.testing.assert_array_equal(optimizer.iterate(params)["w"][0], x)
    for _ in range(20):
        v = 0.9 * v - 0.02 * BOWL.gradient(x + 0.9 * v)
        x = x + v
        optimizer.update(params, {"w": [BOWL.gradient(params["w"][0])]})
    np.testing.assert_allclose(optimizer.iterate(params)["w"][0], x, atol=1e-12)
    np.testing.assert_allclose(params["w"][0], x + 0.9 * v, atol=1e-12)


def test_adagrad_shrinks_and_rmsprop_does_not():
    adagrad, rmsprop = (
        -np.diff(updates(r(), [0], lambda _: [3], 400)[:, 0]) for r in (tw.Adagrad, tw.RMSProp)
    )
    np.testing.assert_allclose(adagrad, 0.01 / np.sqrt(np.arange(1, 401)))
    assert rmsprop[-1] == pytest.approx(0.01)


def test_momentum_crosses_a_plateau_sooner():
    def steps(rule):
        return np.argmax(tw.minimize("-exp(-x^2)", [2.5], rule(lr=0.1), record=True).path < 1)

    assert 0 < steps(tw.Momentum) < steps(tw.GD) / 3


def test_adam_without_bias_correction_steps_too_far():
    right, wrong = (
        np.diff(updates(tw.Adam(bias_correction=b), [0], lambda _: [1], 12)[:, 0])
        for b in (True, False)
    )
    assert (wrong / right)[[0, -1]] == pytest.approx([3.16, 6.57], abs=0.005)


@pytest.mark.parametrize("β2", [0.999, 0.9, 0.6, 0.0])
def test_radam_at_the_threshold_of_its_paper(β2):
    x, m, v, limit = np.array([0.5, 1.0]), 0.0, 0.0, 2 / (1 - β2) - 1
    for t in range(1, 21):
        g = BOWL.gradient(x)
        m, v = 0.9 * m + 0.1 * g, β2 * v + (1 - β2) * g**2
        ρ, factor = limit - 2 * t * β2**t / (1 - β2**t), 1
        if ρ > 4:
            r = np.sqrt((ρ - 4) * (ρ - 2) * limit / ((limit - 4) * (limit - 2) * ρ))
            factor = r * np.sqrt((1 - β2**t) / v)
        x = x - 0.01 * factor * m / (1 - 0.9**t)
    rule = tw.RAdam(0.01, (0.9, β2), eps=1e-30, threshold=4)
    np.testing.assert_allclose(updates(rule, [0.5, 1], BOWL.gradient, 20)[-1], x, rtol=1e-10)


def test_adadelta_with_its_own_step_decay():
    s = u = x = 0.0
    for _ in range(10):
        s = 0.9 * s + 0.1 * 4
        step = 2 * np.sqrt(u + 1e-6) / np.sqrt(s + 1e-6)
        u, x = 0.5 * u + 0.5 * step**2, x - step
    assert updates(tw.Adadelta(step_decay=0.5), [0], lambda _: [2], 10)[-1] == pytest.approx(
        x, rel=1e-12
    )


@pytest.mark.parametrize("size", [1e-300, 1e-20, 1, 1e200])
def test_normalised_steps_have_the_rate_as_their_length(size):
    params = {"a": np.zeros(1), "b": 0.0}
    tw.GD(lr=0.5, normalize=True).update(params, {"a": np.array([3 * size]), "b": 4 * size})
    assert (params["a"][0], params["b"]) == pytest.approx((-0.3, -0.4))
    tw.GD(normalize=True).update(params, {"a": np.zeros(1), "b": 0.0})
    assert params["b"] == pytest.approx(-0.4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tw.GD(lr=-1),
        lambda: tw.GD(lr=float("nan")),
        lambda: tw.GD(lr="0.1"),
        lambda: tw.GD(momentum=0.9),
        lambda: tw.GD(clip_norm=0),
        lambda: tw.GD(check_finite="no"),
        lambda: tw.Momentum(beta=1),
        lambda: tw.RMSProp(decay=1),
        lambda: tw.Adagrad(eps=0),
        lambda: tw.Adam(betas=0.9),
        lambda: tw.Lion(betas=(0.9, 1)),
        lambda: tw.NAdam(momentum_decay=-1),
        lambda: tw.RAdam(threshold=3),
        lambda: tw.RAdam(decoupled_weight_decay="yes"),
        lambda: tw.AdamW(weight_decay=-1),
        lambda: setattr(tw.Adam(), "lr", -1),
        lambda: setattr(tw.Adam(), "learning_rate", 1),
        lambda: tw.schedules.cosine(0.1, steps=0),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(tw.InputError):
        make()


def test_settings_may_change_between_steps():
    optimizer, x = tw.Momentum(lr=1, beta=0.5), np.zeros(1)
    optimizer.update(x, np.ones(1))
    optimizer.lr, optimizer.beta = 0.1, 0.25
    optimizer.update(x, np.ones(1))
    assert x[0] == pytest.approx(-1.125)


@pytest.mark.parametrize(
    ("schedule", "oracle"),
    [
        (tw.schedules.step(0.1, 7, 0.5), lambda o: torch.optim.lr_scheduler.StepLR(o, 7, 0.5)),
        (
            tw.schedules.exponential(0.1, 0.9),
            lambda o: torch.optim.lr_scheduler.ExponentialLR(o, 0.9),
        ),
        (
            tw.schedules.cosine(0.1, 30, 0.01),
            lambda o: torch.optim.lr_scheduler.CosineAnnealingLR(o, 30, 0.01),
        ),
        (
            tw.schedules.warmup(0.1, 5),
            lambda o: torch.optim.lr_scheduler.LinearLR(o, 0.2, total_iters=4),
        ),
    ],
)
def test_schedules_equal_torch(schedule, oracle):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
    scheduler, rates = oracle(optimizer), []
    for _ in range(30):
        rates.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    np.testing.assert_allclose(
        -np.diff(updates(tw.GD(lr=schedule), [0], lambda _: [1], 30)[:, 0]), rates
    )
    path = tw.minimize("x", [0], tw.GD(lr=schedule), gtol=0, maxiter=30, record=True).path
    np.testing.assert_allclose(-np.diff(path[:, 0]), rates)


class Lion(tw.Optimizer):
    betas: tuple[float, float] = (0.9, 0.99)

    def step(self, g, state, lr, t):
        move = sign(self.betas[0] * state.m + (1 - self.betas[0]) * g)
        state.m = self.betas[1] * state.m + (1 - self.betas[1]) * g
        return -lr * move / maximum(t**0.3, 2)


def test_a_rule_of_ones_own_gets_every_path(tmp_path):
    x, m = np.array([0.5, 1.0]), 0.0
    for t in range(1, 41):
        g = BOWL.gradient(x)
        x, m = x - 0.01 * np.sign(0.9 * m + 0.1 * g) / max(t**0.3, 2), 0.99 * m + 0.01 * g
    np.testing.assert_allclose(updates(optimizer := Lion(), [0.5, 1], BOWL.gradient, 40)[-1], x)
    np.testing.assert_allclose(tw.minimize(BOWL, [0.5, 1], Lion(), gtol=0, maxiter=40).x, x)
    np.testing.assert_allclose(
        tw.multistart(BOWL, [[0.5, 1]] * 20, Lion(), gtol=0, maxiter=40).x, [x] * 20
    )
    optimizer.save(tmp_path / "lion.npz")
    with pytest.raises(tw.InputError, match="rule=Lion"):
        tw.load(tmp_path / "lion.npz")
    assert tw.load(tmp_path / "lion.npz", rule=Lion).state_dict()["step"] == 40


def test_a_rule_cannot_branch_on_its_gradient():
    class Branching(tw.Optimizer):
        def step(self, g, state, lr, t):
            return -lr if g > 0 else lr

    with pytest.raises(tw.InputError, match="cannot branch"):
        Branching().update(np.ones(1), np.ones(1))


def test_a_rule_may_use_numpys_names():
    class Scaled(tw.Optimizer):
        def step(self, g, state, lr, t):
            return np.float64(-2) * lr * g / np.sqrt(np.maximum(np.abs(g), 1))

    Scaled(lr=0.5).update(x := np.zeros(2), np.array([0.5, -4]))
    np.testing.assert_allclose(x, [-0.5, 2])


@pytest.mark.parametrize(
    ("step", "message"), [(lambda g: np.tanh(g), "np.tanh"), (lambda g: None, "must return")]
)
def test_slips_in_a_rule_are_named(step, message):
    class Slip(tw.Optimizer):
        def step(self, g, state, lr, t):
            return step(g)

    with pytest.raises(tw.InputError, match=message):
        Slip().update(np.zeros(2), np.ones(2))


def test_a_setting_needs_a_default():
    with pytest.raises(tw.InputError, match="needs a default"):

        class Bare(tw.Optimizer):
            beta: float
