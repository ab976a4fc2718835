import copy

import pytest
import torch
from oracles import ExactNAdam

import thalweg.torch as ours
from thalweg.torch.step import members

CASES = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.5, "dampening": 0.3, "maximize": True, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
    ("RMSprop", {}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "maximize": True}),
    ("Adadelta", {"rho": 0.7}),
    ("Adam", {}),
    (
        "Adam",
        {
            "amsgrad": True,
            "betas": (0.5, 0.5),
            "weight_decay": 0.1,
            "lr": torch.tensor(0.125).double(),
        },
    ),
    ("Adam", {"decoupled_weight_decay": True, "weight_decay": 0.1}),
    ("Adam", {"betas": (0.0, 0.9)}),
    ("AdamW", {"amsgrad": True, "maximize": True}),
    ("Adamax", {"weight_decay": 0.1, "maximize": True}),
    ("NAdam", {"weight_decay": 0.1, "maximize": True, "momentum_decay": 0.5}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "momentum_decay": 0}),
    ("RAdam", {"weight_decay": 0.1, "maximize": True}),
    ("RAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "betas": (0.9, 0.6)}),
]


@pytest.fixture(params=CASES, ids=lambda case: "-".join([case[0], *case[1]]))
def case(request):
    """The name of an optimizer, and options for it."""
    return request.param


@pytest.fixture(params=["fused", "tensors", "cuda"])
def device(request, monkeypatch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    if request.param == "tensors":
        monkeypatch.setattr(members, "_place", lambda *_: None)
    torch.manual_seed(0)
    return "cuda" if request.param == "cuda" else "cpu"


class Twins:
    """Our optimizer and PyTorch's, on equal parameters."""

    def __init__(self, name, options, tensors):
        self.params = [torch.nn.Parameter(t) for t in tensors]
        self.others = [torch.nn.Parameter(t.clone()) for t in tensors]
        self.ours = getattr(ours, name)(self.params, **copy.deepcopy(options))
        oracle = ExactNAdam if name == "NAdam" else getattr(torch.optim, name)
        self.theirs = oracle(self.others, foreach=False, **copy.deepcopy(options))

    def change(self, change):
        for optimizer, params in (self.ours, self.params), (self.theirs, self.others):
            change(optimizer, params)

    def step(self, count=1, gradient=torch.randn_like, skip=()):
        for _ in range(count):
            for i, (p, q) in enumerate(zip(self.params, self.others, strict=True)):
                p.grad = None if i in skip else gradient(p)
                q.grad = None if i in skip else p.grad.clone()
            self.ours.step()
            self.theirs.step()
        torch.testing.assert_close(self.params, self.others, rtol=1e-10, atol=1e-10)

    def compare_state(self, tolerance=1e-10):
        mine, theirs = (
            dict(sorted(o.state_dict()["state"].items())) for o in (self.ours, self.theirs)
        )
        same_types = not isinstance(self.theirs, torch.optim.NAdam)  # its count is float64 here
        torch.testing.assert_close(
            mine, theirs, rtol=tolerance, atol=tolerance, check_dtype=same_types
        )


@pytest.fixture
def make_twins():
    return Twins
