"""Trains a small NumPy network on scikit-learn's digits with each of the seven rules."""

import numpy as np
from scipy.special import log_softmax
from sklearn.datasets import load_digits

import thalweg as tw

RULES = [
    tw.GD(lr=0.3),
    tw.Momentum(lr=0.05),
    tw.Nesterov(lr=0.05),
    tw.Adagrad(lr=0.1),
    tw.RMSProp(lr=0.003),
    tw.Adadelta(),
    tw.Adam(lr=0.005),
]


def layer(random, inputs, outputs):
    return {"w": random.normal(0, np.sqrt(2 / inputs), (inputs, outputs)), "b": np.zeros(outputs)}


def forward(params, images):
    hidden = np.maximum(images @ params["hidden"]["w"] + params["hidden"]["b"], 0)
    return hidden @ params["out"]["w"] + params["out"]["b"]


@tw.grad
def gradients(params, images, labels):
    """Of the mean cross-entropy."""
    return -log_softmax(forward(params, images), axis=1)[np.arange(len(labels)), labels].mean()


def main():
    images, labels = load_digits(return_X_y=True)
    images = images / 16
    held_out, training = np.split(np.random.default_rng(0).permutation(len(labels)), [450])
    for optimizer in RULES:
        random = np.random.default_rng(1)
        params = {"hidden": layer(random, 64, 64), "out": layer(random, 64, 10)}
        for _ in range(12):
            for batch in np.array_split(random.permutation(training), 42):
                optimizer.update(params, gradients(params, images[batch], labels[batch]))
        right = forward(params, images[held_out]).argmax(axis=1) == labels[held_out]
        print(f"{type(optimizer).__name__:9} {right.mean():.1%} of held-out digits")


if __name__ == "__main__":
    main()
