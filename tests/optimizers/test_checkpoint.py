import copy
import json
import os
import pickle

import numpy as np
import pytest
from oracles import each_rule

import thalweg as tw

SCHEDULE = tw.schedules.warmup(tw.schedules.cosine(0.1, 20), 3)


def start():
    return {"a.b": np.ones((2, 3), np.float32, order="F"), "a": {"b": np.ones(4), 0: 1.0}}


def train(optimizer, params, steps):
    for _ in range(steps):
        optimizer.update(
            params, {"a": {k: np.sin(v) for k, v in params["a"].items()}, "a.b": params["a.b"] ** 2}
        )
    return params


@each_rule
@pytest.mark.parametrize("way", ["file", "state_dict", "pickle", "deepcopy"])
def test_a_resumed_run_equals_an_unbroken_one(rule, way, tmp_path):
    settings = {"lr": SCHEDULE, "clip_norm": 2.0, "weight_decay": 0.01}
    first = rule(**settings)
    params = train(first, start(), 5)
    if way == "file":
        first.save(tmp_path / "run")
        second = tw.load(tmp_path / "run")
    elif way == "state_dict":
        (second := rule(**settings)).load_state_dict(first.state_dict())
    else:
        second = pickle.loads(pickle.dumps(first)) if way == "pickle" else copy.deepcopy(first)
    reordered = dict(reversed(copy.deepcopy(params).items()))
    unbroken = train(rule(**settings), start(), 10)
    np.testing.assert_equal(train(first, params, 5), unbroken)
    np.testing.assert_equal(train(second, reordered, 5), unbroken)


def test_a_schedule_of_ones_own_is_passed_again(tmp_path):
    tw.Adam(lr=tw.schedules.warmup(lambda step: 0.5, 2)).save(tmp_path / "run.npz")
    with pytest.raises(tw.InputError, match="lr="):
        tw.load(tmp_path / "run.npz")
    assert tw.load(tmp_path / "run.npz", lr=lambda step: 0.25).rate(7) == 0.25


def test_state_that_does_not_fit_is_refused():
    train(adam := tw.Adam(), start(), 1)
    with pytest.raises(tw.InputError, match="state of Adam"):
        tw.RMSProp().load_state_dict(adam.state_dict())
    (other := tw.Adam()).load_state_dict(adam.state_dict())
    with pytest.raises(tw.InputError, match="other parameters"):
        other.update({"z": np.ones(1)}, {"z": np.ones(1)})
    with pytest.raises(tw.InputError, match="shape"):
        train(other, start() | {"a.b": np.ones(6)}, 1)


def test_damage_anywhere_is_noticed_or_harmless(tmp_path):
    train(optimizer := tw.Adam(), start(), 2)
    optimizer.save(path := tmp_path / "run.npz")
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 7):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                np.testing.assert_equal(tw.load(path).state_dict(), optimizer.state_dict())
            except tw.InputError:
                refused += 1
    assert refused > len(whole) / 7


def test_foreign_and_future_files(tmp_path):
    np.savez(tmp_path / "other.npz", header=np.array([object()]))
    np.save(tmp_path / "array.npy", np.ones(2))
    for name in ("other.npz", "array.npy", "absent.npz"):
        with pytest.raises(tw.InputError, match=name):
            tw.load(tmp_path / name)
    header = json.dumps({"format": "thalweg optimizer", "version": 99}).encode()
    np.savez(tmp_path / "future.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(tw.InputError, match="upgrade"):
        tw.load(tmp_path / "future.npz")


def test_format_1_as_documented(tmp_path):
    header = {
        "format": "thalweg optimizer",
        "version": 1,
        "rule": "Momentum",
        "built_in": True,
        "settings": {"lr": {"schedule": "exponential", "lr": 4.0, "gamma": 0.5}, "beta": 0.5},
        "step": 2,
        "parameters": {"layers[0].w": ["b"]},
    }
    arrays = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "0.b": np.array([2.0]),
    }
    np.savez(tmp_path / "run.npz", **arrays)
    params = {"layers": [{"w": np.zeros(1)}]}
    tw.load(tmp_path / "run.npz").update(params, {"layers": [{"w": np.ones(1)}]})
    assert params["layers"][0]["w"] == -2


def test_numpy_reads_what_we_write_and_we_what_it_compresses(tmp_path):
    params = start() | {"turned": np.ones((2, 3, 4)).transpose(1, 2, 0), "empty": np.ones((0, 2))}
    grads = copy.deepcopy(params) | {"turned": np.arange(24.0).reshape(3, 4, 2)}
    grads["a.b"] *= np.arange(6).reshape(2, 3)
    (optimizer := tw.Adam()).update(params, grads)
    optimizer.save(tmp_path / "run.npz")
    with np.load(tmp_path / "run.npz") as arrays:
        for index, slots in enumerate(optimizer.state_dict()["state"].values()):
            np.testing.assert_array_equal(arrays[f"{index}.m"], slots["m"], strict=True)
        np.savez_compressed(tmp_path / "small.npz", **arrays)
    np.testing.assert_equal(tw.load(tmp_path / "small.npz").state_dict(), optimizer.state_dict())


@pytest.mark.parametrize("size", [1, 2_000_000], ids=["at the end", "on the way"])
def test_a_failed_save_leaves_the_old_file(size, tmp_path, monkeypatch):
    tw.GD(lr=0.5).save(path := tmp_path / "run.npz")
    (optimizer := tw.Momentum()).update(np.ones(size), np.arange(size, dtype=float))
    errors = [OSError(28, "No space left on device")]

    def fails_once(_):
        if errors:
            raise errors.pop()

    monkeypatch.setattr(os, "fsync", fails_once)
    with pytest.raises(OSError, match="No space"):
        optimizer.save(path)
    assert tw.load(path).lr == 0.5
    assert list(tmp_path.iterdir()) == [path]
    optimizer.save(path)
    np.testing.assert_equal(tw.load(path).state_dict(), optimizer.state_dict())
