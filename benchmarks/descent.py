"""Rules on formulas, one start and many, against JAX with optax."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from timing import Table, once, seconds, shown

import thalweg as tw

jax.config.update("jax_enable_x64", True)

SURFACES = {  # the text, with a constant that makes it new, and the same for JAX
    "Rosenbrock": (
        "({c} - x)^2 + 100(y - x^2)^2",
        lambda x, y, c: (c - x) ** 2 + 100 * (y - x**2) ** 2,
    ),
    "Himmelblau": (
        "(x^2 + y - 11*{c})^2 + (x + y^2 - 7)^2",
        lambda x, y, c: (x**2 + y - 11 * c) ** 2 + (x + y**2 - 7) ** 2,
    ),
    "cos and exp": (
        "0.1(x^2 + y^2) + cos(2x)*cos(y) - {c}*exp(-(x - 1)^2 - y^2)",
        lambda x, y, c: (
            0.1 * (x**2 + y**2) + jnp.cos(2 * x) * jnp.cos(y) - c * jnp.exp(-((x - 1) ** 2) - y**2)
        ),
    ),
}
FRESH = (1 + k / 1000 for k in itertools.count())


def jax_descent(surface, c, steps):
    rule, gradient = optax.adam(0.01), jax.grad(lambda point: surface(*point, c))

    def step(_, carried):
        updates, state = rule.update(gradient(carried[0]), carried[1])
        return optax.apply_updates(carried[0], updates), state

    return lambda x, y: jax.lax.fori_loop(0, steps, step, ((x, y), rule.init((x, y))))[0]


def ours(formula, steps):
    return tw.minimize(formula, [-1.2, 1.0], tw.Adam(lr=0.01), gtol=0, maxiter=steps).x


def one_start():
    fresh, again = {}, {}
    for name, (text, surface) in SURFACES.items():
        formula, descend = tw.Formula(text.format(c=1)), jax.jit(jax_descent(surface, 1, 10_000))
        np.testing.assert_allclose(ours(formula, 10_000), descend(-1.2, 1.0), atol=1e-2)
        fresh[name] = (
            seconds(lambda t=text: ours(t.format(c=next(FRESH)), 10_000)),
            seconds(
                lambda s=surface: np.array(jax.jit(jax_descent(s, next(FRESH), 10_000))(-1.2, 1.0))
            ),
        )
        again[name] = (
            seconds(lambda f=formula: ours(f, 10_000)),
            seconds(lambda d=descend: d(-1.2, 1.0)[0].block_until_ready()),
        )
    for title, times in (("A new formula", fresh), ("A compiled formula", again)):
        table = Table(f"{title}, to the end of 10,000 Adam steps")
        for name, (mine, theirs) in times.items():
            table.row(name, mine, {"JAX": theirs})


def many_starts():
    table = Table("50,000 starts of 800 Adam steps")
    starts = np.random.default_rng(0).uniform(-4, 4, (50_000, 2))
    x, y = map(jnp.array, starts.T)
    for name in ("Himmelblau", "cos and exp"):
        text, surface = SURFACES[name]
        formula = tw.Formula(text.format(c=1))
        descend = jax.jit(jax.vmap(jax_descent(surface, 1, 800)))

        def run(formula=formula):
            return tw.multistart(formula, starts, tw.Adam(lr=0.01), gtol=0, maxiter=800).x

        assert np.median(np.abs(run() - np.array(descend(x, y)).T)) < 1e-9
        theirs = seconds(lambda d=descend: d(x, y)[0].block_until_ready(), rounds=3)
        table.row(name, seconds(run), {"jax.vmap": theirs})


def growth():
    def text_to_gradient(n):
        text = " + ".join(f"100(x{i + 1} - x{i}^2)^2 + (1 - x{i})^2" for i in range(n - 1))
        return np.median([once(lambda: tw.Formula(text).gradient(np.ones(n)))[0] for _ in range(7)])

    small, large = text_to_gradient(100), text_to_gradient(1000)
    print(f"\nText to gradient: {shown(small)} for 100 variables, {shown(large)} for 1,000", end="")
    print(f" ({large / small:.1f} times as long).")


if __name__ == "__main__":
    one_start()
    many_starts()
    growth()
