import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import REFUSAL, once_but
from jax.flatten_util import ravel_pytree

import jaxface as jf
from jaxface import methods

SMALL_VIEWS = jf.FaceViews(jf.gabor_bank(scales=2, orientations=4, sigma=3), side=20)
METHODS = {
    "glu-lda": lambda: methods.glu_lda(features=jf.Gabor(stride=3, compression=0.7), ridge=0.01),
    "literal": lambda: methods.glu_lda_literal(stride=3, metric="l1"),
    "pff": lambda: methods.pff(stride=3, ridge=0.1),
    "kernel": lambda: methods.kernel_glu_lda(stride=3, metric="mahalanobis-cosine"),
    "fused": lambda: methods.fused_nlda(
        features=jax.tree.map(lambda leaf: leaf.astype(float), SMALL_VIEWS)
    ),
    "df-lda": lambda: methods.df_lda(steps=3),
}


def assert_matches_differences(function, point, seed=0, step=1e-7):
    """Forward and reverse derivatives along a random direction in each leaf at once."""
    flat, unravel = ravel_pytree(point)
    direction = np.random.default_rng(seed).normal(size=flat.shape).astype(flat.dtype)
    if np.iscomplexobj(flat):
        direction = direction * np.exp(1j * np.arange(len(flat)))
    along = jax.jit(jax.value_and_grad(lambda t: function(unravel(flat + t * direction))))
    expected = (along(step)[0] - along(-step)[0]) / (2 * step)
    assert abs(expected) > 1e-6
    np.testing.assert_allclose(along(0.0)[1], expected, rtol=1e-4)


def distance(method, images, labels, probes):
    model = jf.fit(method, jf.Faces(images, labels), calibrate=False)
    codes = jf.embed(model, probes)
    return jf.pairwise_distances(
        codes[:2], codes[2:], method.metric.removeprefix("mahalanobis-")
    ).sum()


@pytest.mark.parametrize("name", once_but(METHODS, "pff"))
def test_fit_embed_and_distance_have_correct_gradients(name, train, probes, float64):
    noise = np.random.default_rng(0).uniform(0.1, 0.11, (20, 18))  # no pixel sits on a kink
    images, seen = (0.8 * np.asarray(own.images) / 255 + noise for own in (train, probes[::3]))
    labels = np.asarray(train.labels)
    assert_matches_differences(
        lambda p: distance(p[0], p[1], labels, p[2]), (METHODS[name](), images, seen)
    )


@pytest.mark.parametrize("name", ["glu-lda", "fused"])
@pytest.mark.once
def test_loss_has_correct_gradients(name, train, float64):
    images, labels = 0.1 + 0.8 * np.asarray(train.images) / 255, np.asarray(train.labels)
    assert_matches_differences(
        lambda p: jf.loss(p[0], jf.Faces(p[1], labels)), (METHODS[name](), images)
    )


SOLVERS = {
    "whitened null space": jf.NullSpaceLDA(whiten=True),
    "fisher": jf.FisherLDA(ridge=0.5),
    "pca": jf.PCA(num_features=3),
}


@pytest.mark.parametrize("field", [float, complex])
@pytest.mark.parametrize("name", SOLVERS)
def test_gradients_are_correct_at_repeated_eigenvalues(name, field, float64):
    """Classes at the corners of a regular simplex make all eigenvalues of Sb equal."""
    labels = np.repeat(np.arange(4), 2)
    x = np.concatenate([3 * np.eye(4)[labels], np.eye(8)], 1).astype(field)
    probes = np.random.default_rng(0).normal(size=(2, 12))

    def gap(x):
        codes = jf.fit_projection(SOLVERS[name], x, labels)(probes)
        return jf.pairwise_distances(codes[:1], codes[1:])[0, 0]

    assert_matches_differences(gap, x, step=1e-5)
    forward = jax.jvp(gap, (x,), (x,))[1]
    np.testing.assert_allclose(forward, (gap(x * 1.00001) - gap(x * 0.99999)) / 2e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["glu-lda", "fused"])
@pytest.mark.once
def test_float32_gradients_survive_duplicates_and_blanks(name, train, probes):
    images, seen = (np.asarray(own.images, np.float32) / 255 for own in (train, probes[::3]))
    images[1], images[4], seen[0] = images[0], 0, 0
    labels, method = np.asarray(train.labels), METHODS[name]()
    method = dataclasses.replace(method, subspace=jf.NullSpaceLDA(whiten=True))

    def total(method, images, seen):
        return distance(method, images, labels, seen) + jf.loss(method, jf.Faces(images, labels))

    gradients = jax.jit(jax.grad(total, (0, 1, 2)))(method, images, seen)
    assert all(jnp.isfinite(leaf).all() and leaf.any() for leaf in jax.tree.leaves(gradients))
    if name == "glu-lda":
        step = 0.01
        ends = [
            jax.jit(total)(
                methods.glu_lda(features=method.features, beta=method.weighting.beta + s),
                images,
                seen,
            )
            for s in (step, -step)
        ]
        np.testing.assert_allclose(
            gradients[0].weighting.beta, (ends[0] - ends[1]) / (2 * step), rtol=0.02
        )


def gap_along(solver, x, labels, direction):
    probes = np.random.default_rng(0).normal(size=(2, x.shape[1]))

    def gap(t):
        codes = jf.fit_projection(solver, x + t * direction, labels)(probes)
        return jf.pairwise_distances(codes[:1], codes[1:])[0, 0]

    return gap


def assert_second_derivatives_match(function, step=1e-5):
    slope = jax.jit(jax.grad(function))
    expected = (slope(step) - slope(-step)) / (2 * step)
    assert abs(expected) > 1e-4
    found = jax.jit(lambda t: (jax.hessian(function)(t), jax.grad(jax.grad(function))(t)))(0.0)
    np.testing.assert_allclose(found, [expected] * 2, rtol=1e-4)


@pytest.mark.parametrize("name", once_but(SOLVERS, "fisher"))
def test_second_derivatives_are_right(name, float64):
    x, direction = np.random.default_rng(1).normal(size=(2, 8, 12, 2)) @ [1, 1j]
    assert_second_derivatives_match(gap_along(SOLVERS[name], x, np.arange(8) // 2, direction))


@pytest.mark.parametrize("solver", [jf.NullSpaceLDA(), jf.PCA()], ids=["null space", "pca"])
@pytest.mark.once
def test_second_derivatives_at_repeated_eigenvalues_are_refused(solver, float64):
    direction = np.random.default_rng(1).normal(size=(8, 12))
    gap = gap_along(solver, np.eye(8, 12), np.arange(8) // 2, direction)
    with pytest.raises(REFUSAL, match=r"second derivative.*repeated eigenvalues"):
        jax.block_until_ready(jax.jit(jax.hessian(gap))(0.0))


@pytest.mark.once
def test_the_loss_has_second_derivatives(train, float64):
    assert_second_derivatives_match(
        lambda t: jf.loss(methods.glu_lda(beta=0.5 + t, stride=3), train)
    )


def test_a_gradient_does_not_drop_the_check_for_nan(train):
    model = jf.fit(methods.nlda(), train, calibrate=False)
    with pytest.raises(REFUSAL, match="NaN"):
        slope = jax.jit(jax.grad(lambda image: jf.score(model, image).sum()))
        jax.block_until_ready(slope(np.full((20, 18), np.nan)))


def test_float64_may_follow_float32(train):
    single = jf.fit(methods.glu_lda(stride=3), train)
    with jax.enable_x64():
        double = jf.fit(methods.glu_lda(stride=3), train)
        assert double.gallery.codes.dtype == np.complex128
        scores = np.asarray(jf.identify(double, train.images[0]).scores)
    np.testing.assert_allclose(scores, jf.identify(single, train.images[0]).scores, atol=1e-2)
