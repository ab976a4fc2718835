"""Functions that raise outside their domains, where a step may stray."""

import numpy as np
import pytest
from scipy import linalg, stats

import thalweg as tw

UPPER = np.triu_indices(3)


def symmetric(entries):
    matrix = np.zeros((3, 3))
    matrix[UPPER] = entries
    return matrix + matrix.T - np.diag(np.diag(matrix))


def by_cholesky(entries, rows):
    root = np.linalg.cholesky(symmetric(entries))
    return len(rows) * np.log(np.diag(root)).sum() + (np.linalg.solve(root, rows.T) ** 2).sum() / 2


def by_scipy(entries, rows):
    return -stats.multivariate_normal.logpdf(rows, np.zeros(3), symmetric(entries)).sum()


@pytest.mark.parametrize("loss", [by_cholesky, by_scipy])
@pytest.mark.parametrize(
    "options",
    [{}, {"jac": "2-point"}, {"constraints": {"type": "ineq", "fun": lambda s: 100 - s[0]}}],
)
def test_a_covariance_is_found_from_the_identity(loss, options):
    random = np.random.default_rng(1)
    rows = random.normal(size=(100, 3)) @ random.normal(size=(3, 3))
    result = tw.minimize(loss, np.eye(3)[UPPER], args=(rows,), **options)
    assert result.success
    assert result.derivatives == ("differences" if "jac" in options else "exact")
    np.testing.assert_allclose(symmetric(result.x), rows.T @ rows / 100, rtol=1e-4)


def test_scipy_s_refusal_of_what_is_not_finite():
    def loss(x):
        with np.errstate(invalid="ignore"):
            return 50 * x[0] - linalg.solve([[1.0]], np.log(x))[0]

    assert tw.minimize(loss, [1.0], jac="2-point").x == pytest.approx([0.02])


@pytest.mark.parametrize("options", [{}, {"jac": "2-point"}])
def test_at_the_start_the_error_is_the_callers(options):
    with pytest.raises(np.linalg.LinAlgError):
        tw.minimize(by_cholesky, -np.ones(6), args=(np.eye(3),), **options)


def test_other_errors_are_never_hidden():
    def loss(x):
        if x[0] > 0.5:
            raise ValueError("a bug")
        return (x[0] - 1) ** 2

    with pytest.raises(ValueError, match="a bug"):
        tw.minimize(loss, [0.0])
