import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from oracles import each_rule

import thalweg as tw


def tree(seed, dtype=np.float32):
    random = np.random.default_rng(seed)
    w, b, c = (random.standard_normal(shape).astype(dtype) for shape in [(3, 4), (4,), (5,)])
    return {"first": c, "layer": {"w": w, "b": b}}


def read_only(array):
    array.flags.writeable = False
    return array


def put(where, value):
    def spoil(params, grads):
        target = {"params": params, "grads": grads}[where]
        target["layer"]["w"] = value(params, grads)

    return spoil


SPOILERS = {
    "nan": put("grads", lambda p, g: g["layer"]["w"] * np.nan),
    "infinite": put("grads", lambda p, g: g["layer"]["w"] * np.inf),
    "square overflows": put("grads", lambda p, g: np.full((3, 4), 1e21, np.float32)),
    "too wide a type": put("grads", lambda p, g: np.full((3, 4), 1e60)),
    "broadcasts": put("grads", lambda p, g: np.ones(4, np.float32)),
    "transposed": put("grads", lambda p, g: np.ones((4, 3), np.float32)),
    "none": put("grads", lambda p, g: None),
    "complex": put("grads", lambda p, g: np.ones((3, 4), complex)),
    "missing": lambda p, g: g["layer"].pop("w"),
    "extra": lambda p, g: g["layer"].update(w2=np.ones(1)),
    "integer": put("params", lambda p, g: np.ones((3, 4), int)),
    "read-only": put("params", lambda p, g: read_only(p["layer"]["w"])),
    "gradient is the parameter": put("grads", lambda p, g: p["layer"]["w"]),
    "gradient in another parameter": lambda p, g: g["layer"].update(b=p["layer"]["w"][1]),
    "overlapping views": lambda p, g: p["layer"].update(b=p["layer"]["w"][1]),
    "overlaps itself": put(
        "params", lambda p, g: np.lib.stride_tricks.as_strided(np.ones(9, "f"), (3, 4), (4, 4))
    ),
}


@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("fault", SPOILERS)
def test_a_bad_step_names_the_parameter_and_changes_nothing(fault, steps_before):
    optimizer, params, grads = tw.Adam(), tree(0), tree(1)
    for _ in range(steps_before):
        optimizer.update(params, grads)
    SPOILERS[fault](params, grads)
    before = copy.deepcopy((params, optimizer.state_dict()))
    with pytest.raises(tw.InputError, match=r"layer.*'w2?'"):
        optimizer.update(params, grads)
    np.testing.assert_equal((params, optimizer.state_dict()), before)
    optimizer.update(tree(0), tree(1))
    assert optimizer.state_dict()["step"] == steps_before + 1


def test_one_array_under_two_keys_is_found_among_many():
    params = {f"p{i}": np.zeros(3) for i in range(300)}
    grads, optimizer = {key: np.ones(3) for key in params}, tw.GD()
    optimizer.update(params, grads)
    params["p7"] = params["p250"]
    with pytest.raises(tw.InputError, match=r"p7|p250"):
        optimizer.update(params, grads)


def test_a_huge_gradient_is_fine_where_nothing_overflows():
    x, g = np.zeros(2, np.float32), np.array([3e21, 4e21], np.float32)
    tw.GD(lr=1e-21).update(x, g)
    np.testing.assert_allclose(x, [-3, -4], rtol=1e-6)
    tw.Adam(lr=1, clip_norm=1).update(x, g * 1e16)
    np.testing.assert_allclose(x, [-4, -5], rtol=1e-6)


def test_a_step_past_the_largest_float16_is_refused():
    x = np.full(2, 60_000, np.float16)
    with pytest.raises(tw.InputError, match="overflow float16"):
        tw.GD(lr=1).update(x, np.full(2, -10_000, np.float16))
    assert (x == 60_000).all()


def test_unchecked_steps_let_nan_through():
    tw.Adam(check_finite=False).update(x := np.zeros(2), np.array([np.nan, 1]))
    assert np.isnan(x[0])
    assert x[1] < 0


LAYOUTS = {
    "c": lambda a: a.copy(),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "permuted": lambda a: a.transpose(1, 2, 0).copy().transpose(2, 0, 1),
    "big-endian": lambda a: a.astype(">f8"),
    "unpickled": lambda a: pickle.loads(pickle.dumps(a)),
}


@pytest.mark.parametrize("of_gradient", LAYOUTS)
@pytest.mark.parametrize("of_parameter", LAYOUTS)
def test_any_layout_updates_the_right_elements(of_parameter, of_gradient):
    start, g = np.random.default_rng(0).standard_normal((2, 3, 4, 5))
    x, given, optimizer = LAYOUTS[of_parameter](start), LAYOUTS[of_gradient](g), tw.Momentum(lr=0.1)
    optimizer.update(x, given)
    optimizer.update(x, given)
    np.testing.assert_allclose(x, start - 0.29 * g, atol=1e-14)
    np.testing.assert_array_equal(given, g)


def test_arrays_may_be_replaced_by_others_of_another_order_or_type():
    optimizer, g = tw.Momentum(lr=1, beta=0.5), np.arange(6.0).reshape(2, 3)
    optimizer.update(x := np.zeros((2, 3)), g)
    optimizer.update(x := np.asfortranarray(x), g.astype(np.float32))
    optimizer.update(x := x.astype(np.float32), g.astype(int))
    np.testing.assert_array_equal(x, -4.25 * g)


def test_interleaved_views_do_not_overlap():
    base = np.zeros(6)
    tw.GD(lr=1).update([base[::2], base[1::2]], [np.ones(3), np.full(3, 2.0)])
    np.testing.assert_array_equal(base, [-1, -2] * 3)


def test_floats_scalars_and_empty_arrays(tmp_path):
    mapped = np.memmap(tmp_path / "w", np.float64, "w+", shape=2)
    params = {
        "f": 1.0,
        "list": [2.0, np.float32(3)],
        "0d": np.array(4.0),
        "empty": np.empty((0, 3)),
        5: (mapped,),
    }
    grads = {5: [[1, 1]], "f": 1, "list": np.ones(2), "0d": 1.0, "empty": np.empty((0, 3))}
    optimizer = tw.GD(lr=0.5)
    optimizer.update(params, grads)
    optimizer.update(params, grads)
    assert (params["f"], params["list"], params["0d"], mapped.tolist()) == (0, [1, 2], 3, [-1, -1])
    assert type(params["f"]) is float


@pytest.mark.parametrize("params", [1.0, (1.0,), {"a": 1}, {}, {"a": "text"}, torch.ones(1)])
def test_what_cannot_be_updated_in_place_is_refused(params):
    with pytest.raises(tw.InputError):
        tw.GD().update(params, params)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_half_precision_is_computed_in_float32(name):
    dtype = np.float16 if name == "float16" else pytest.importorskip("ml_dtypes").bfloat16
    x, g = np.random.default_rng(0).standard_normal((2, 101)).astype(dtype)
    g = (g.astype(np.float32) * 1e-4).astype(dtype)  # its square is 0 in float16
    wide, narrow, exact = tw.Adam(lr=0.1), tw.Adam(lr=0.1), x.astype(np.float32)
    wide.update(exact, g.astype(np.float32))
    narrow.update(x, g)
    np.testing.assert_array_equal(x, exact.astype(dtype))
    np.testing.assert_equal(narrow.state_dict(), wide.state_dict())


def test_clipping_is_by_the_norm_over_all_parameters():
    params, grads = tree(0, float), tree(1, float)
    flat = lambda t: np.concatenate([t["first"], t["layer"]["w"].ravel(), t["layer"]["b"]])  # noqa: E731
    before, g = flat(params), flat(grads)
    tw.GD(lr=1, clip_norm=0.5).update(params, grads)
    tw.GD(lr=1, clip_norm=100).update(params, grads)
    np.testing.assert_allclose(flat(params), before - 0.5 * g / np.linalg.norm(g) - g, atol=1e-14)


def test_decaying_state_reaches_zero():
    optimizer, x = tw.Momentum(), np.zeros(20, np.float32)
    optimizer.update(x, np.ones_like(x))
    for _ in range(900):
        optimizer.update(x, np.zeros_like(x))
    assert not optimizer.state_dict()["state"][""]["b"].any()


@each_rule
def test_a_step_allocates_nothing_of_the_parameters_size(rule):
    optimizer, x, g = rule(clip_norm=1), np.zeros(500_000, np.float32), np.ones(500_000)
    optimizer.update(x, g)
    tracemalloc.start()
    optimizer.update(x, g)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000


@pytest.mark.parametrize("resumed", [False, True])
def test_momentum_that_would_overflow_later_is_refused(resumed):
    optimizer, x = tw.Momentum(lr=1), np.zeros(1, np.float16)
    for g in 2e4, 0, 0:
        optimizer.update(x, np.full_like(x, g))
    optimizer = copy.deepcopy(optimizer) if resumed else optimizer
    before = copy.deepcopy((x, optimizer.state_dict()))
    for _ in range(2):
        with pytest.raises(tw.InputError, match="overflow float16 though its gradient is small"):
            optimizer.update(x, np.zeros_like(x))
    np.testing.assert_equal((x, optimizer.state_dict()), before)


@pytest.mark.parametrize("size", [1e21, 1e22])
def test_weight_decay_that_would_overflow_the_state_is_refused(size):
    optimizer, x = tw.Adam(weight_decay=0.1), np.full(1, size, np.float32)
    with pytest.raises(tw.InputError, match="overflow float32"):
        [optimizer.update(x, np.zeros_like(x)) for _ in range(50)]


@each_rule
def test_rehearsals_end_after_a_large_gradient(rule):
    optimizer, x = rule(lr=1), np.zeros(1, np.float16)
    for g in [1e3] + [0] * 60:
        optimizer.update(x, np.full_like(x, g))
    assert optimizer._binding.settled


@pytest.mark.parametrize("steps_before", [0, 1])
@pytest.mark.parametrize("wrap", [lambda g: g, list])
def test_a_masked_gradient_is_refused(wrap, steps_before):
    optimizer, x = tw.GD(), np.zeros((2, 2))
    for _ in range(steps_before):
        optimizer.update({"w": x}, {"w": np.zeros((2, 2))})
    with pytest.raises(tw.InputError, match=r"'w'.* is a MaskedArray"):
        optimizer.update({"w": x}, {"w": wrap(np.ma.array(np.ones((2, 2)), mask=np.eye(2)))})
    assert not x.any()
