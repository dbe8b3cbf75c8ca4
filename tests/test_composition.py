"""What a researcher can build from the public names alone."""

import dataclasses

import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from conftest import REFUSAL

import jaxface as jf
from jaxface import methods


def across(image):
    return jnp.abs(jnp.diff(image, axis=1)).ravel()


def down(image):
    return jnp.abs(jnp.diff(image, axis=0)).ravel()


class Standardised(jf.Matcher):
    """Minus the squared distance, in units of each feature's spread."""

    spread: jax.Array | None = None

    def fit(self, codes, classes):
        return Standardised(jnp.sqrt(classes.mean(codes**2)))

    def encode(self, codes):
        return codes / self.spread

    def scores(self, probes, gallery):
        return -((probes[:, None] - gallery) ** 2).sum(-1)


class MeanDifferences(jf.Subspace):
    def directions(self, span):
        return span.orthonormal(span.class_means())


def test_three_branches_and_a_new_matcher_work_with_every_verb(
    faces, splits, train, probes, tmp_path
):
    start = methods.nlda(features=(across, down, jf.Gabor(stride=3)), matcher=Standardised())
    method, history = jf.tune(start, train, steps=5)
    assert history[-1] < history[0]
    assert len({float(branch.weight) for branch in method.features}) == 3
    model = jf.fit(method, train)
    np.testing.assert_allclose(np.mean(jf.embed(model, train) ** 2, 0), 1, rtol=1e-3)
    predictions = jf.predict(model, probes)
    np.testing.assert_array_equal(jf.identify(model, probes).candidates[:, 0], predictions)
    report = jf.evaluate(method, faces, splits)
    np.testing.assert_array_equal(report.predictions[0], predictions)

    def predicted(method, split):
        return jf.predict(jf.fit(method, faces[split.train], calibrate=False), faces[split.probe])

    mapped = jax.jit(jax.vmap(predicted, (None, 0)))(method, splits)
    np.testing.assert_array_equal(mapped, report.predictions)
    jf.save_model(tmp_path / "own.npz", model)
    loaded = jf.load_model(tmp_path / "own.npz", own=[across, down, Standardised])
    np.testing.assert_array_equal(jf.score(loaded, probes), jf.score(model, probes))


@pytest.mark.once
def test_the_order_and_scale_of_branches_do_not_matter(train, probes):
    def scores(*branches):
        return jf.score(jf.fit(methods.nlda(features=branches), train, calibrate=False), probes)

    np.testing.assert_allclose(scores(across, down), scores(lambda x: 9 * down(x), across), 1e-3)
    parts = [own.part for own in methods.nlda(features=(across, down), fusion="complex").features]
    assert parts == ["real", "imaginary"]


@pytest.mark.once
def test_an_array_from_elsewhere_is_a_branch(faces, splits):
    carried = jf.Faces(
        faces.images, faces.labels, extras={"net": jax.vmap(down)(faces.images / 255)}
    )
    method = methods.nlda(features=(across, jf.Extra("net")))
    expected = jf.evaluate(methods.nlda(features=(across, down)), faces, splits).predictions
    np.testing.assert_array_equal(jf.evaluate(method, carried, splits).predictions, expected)
    model = jf.fit(method, carried[splits.train[0]], calibrate=False)
    np.testing.assert_array_equal(jf.predict(model, carried[splits.probe[0]]), expected[0])
    with pytest.raises(jf.InputError, match="extras="):
        jf.predict(model, faces.images)


@pytest.mark.once
def test_a_new_subspace_sees_no_padding(faces, splits, train, probes):
    method = jf.Method(MeanDifferences())
    model = jf.fit(method, train, calibrate=False)
    assert jf.embed(model, probes).shape == (12, 5)
    report = jf.evaluate(method, faces, splits)
    np.testing.assert_array_equal(report.predictions[0], jf.predict(model, probes))
    assert report.num_features.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("kind", ["mlp", pytest.param("cnn", marks=pytest.mark.once)])
def test_a_network_is_trained_end_to_end_and_saved(kind, train, tmp_path):
    key = jax.random.key(0)
    network = eqx.nn.MLP(360, 30, 16, 1, key=key)
    if kind == "cnn":
        layers = [eqx.nn.Conv2d(1, 2, 3, 2, key=key), eqx.nn.Lambda(jnp.tanh)]
        network = eqx.nn.Sequential(layers)
    method = methods.ridge_lda(features=network)
    tuned, history = jf.tune(method, train, optax.adam(1e-3), steps=5, leaves=lambda m: m.features)
    assert history[-1] < history[0]
    model = jf.fit(tuned, train, calibrate=False)
    jf.save_model(tmp_path / "net.npz", model)
    loaded = jf.load_model(tmp_path / "net.npz", own=[network])
    np.testing.assert_array_equal(jf.embed(loaded, train), jf.embed(model, train))


def test_a_loop_of_ones_own_cannot_leave_the_valid_methods(train):
    parameters, rebuild = jf.unconstrained(methods.nlda(ridge=0.5), lambda m: m.subspace.ridge)
    optimizer = optax.adam(30.0)

    @jax.jit
    def step(parameters, state, rows):
        grad = jax.grad(lambda own: jf.loss(rebuild(own), train[rows]))(parameters)
        updates, state = optimizer.update(grad, state)
        return optax.apply_updates(parameters, updates), state

    state = optimizer.init(parameters)
    for seed in range(6):
        parameters, state = step(
            parameters, state, np.random.default_rng(seed).permutation(22)[:16]
        )
        assert 0 < rebuild(parameters).subspace.ridge < np.inf
    assert rebuild(parameters).subspace.ridge != 0.5


@pytest.mark.once
def test_an_invalid_method_is_refused_by_name(faces, splits, train, tmp_path):
    model = jf.fit(methods.nlda(ridge=0.1), train, calibrate=False)
    bad = jax.tree.map(jnp.negative, model.method)
    spoilt = eqx.tree_at(lambda own: own.recognizer.method, model, bad)
    for call in (
        lambda: jf.fit(bad, train),
        lambda: jf.evaluate(bad, faces, splits),
        lambda: jf.tune(bad, train),
        lambda: jf.save_model(tmp_path / "bad.npz", spoilt),
        lambda: jax.block_until_ready(jax.jit(jax.grad(jf.loss))(bad, train)),
    ):
        with pytest.raises(REFUSAL, match=r"method\.subspace\.ridge is negative"):
            call()
    for wrong in ({"subspace": jf.PCA()}, {"num_features": 2}):
        with pytest.raises(jf.InputError, match="PersonWeights"):
            methods.glu_lda(weighting=jf.PersonWeights.equal(6), **wrong)


@pytest.mark.once
@pytest.mark.parametrize(
    "optimizer",
    [
        optax.adafactor(0.1),
        optax.fromage(0.1),
        optax.lookahead(optax.adam(0.2), 2, 0.5),
        optax.contrib.sophia(0.1),
    ],
    ids=["adafactor", "fromage", "lookahead", "sophia"],
)
def test_any_optimiser_moves_the_weights(optimizer, train):
    def loss(method, _):
        return jnp.log(method.weighting.beta / 3) ** 2

    tuned, history = jf.tune(methods.glu_lda(), train, optimizer, pull=0, loss=loss)
    assert history[-1] < history[0] / 2
    assert tuned.weighting.beta > 0.8


@pytest.mark.once
def test_each_splits_tuned_method_can_be_evaluated_again(faces, splits):
    report = jf.evaluate(methods.nlda(features=(across, down)), faces, splits, tune=True)
    chex.assert_trees_all_equal(
        jf.evaluate(report.tuned, faces, splits),
        dataclasses.replace(report, tuned=None, history=None),
    )
    alone = jf.evaluate(report.tuned[1], faces, splits[1])
    np.testing.assert_array_equal(alone.predictions, report.predictions[1])
    with pytest.raises(jf.InputError, match=r"method\[0\]"):
        jf.fit(report.tuned, faces)


@pytest.mark.once
def test_codes_turn_back_into_faces(train, probes):
    for method in (methods.eigenfaces(num_features=8), methods.fisherfaces()):
        model = jf.fit(method, train, calibrate=False)
        codes = jf.embed(model, probes)
        again = jf.Faces(jf.reconstruct(model, codes), probes.labels, pixel_range=1)
        np.testing.assert_allclose(jf.embed(model, again), codes, atol=1e-3 * np.abs(codes).max())
    model = jf.fit(methods.nlda(features=(across, down)), train, calibrate=False)
    with pytest.raises(jf.InputError, match="eigenfaces"):
        jf.reconstruct(model, jf.embed(model, probes))


@pytest.mark.once
def test_settings_that_cannot_work_are_explained(faces, splits, train):
    with pytest.warns(UserWarning, match="num_features is 50.*only 5"):
        jf.fit(methods.nlda(num_features=50), train, calibrate=False)
    with pytest.raises(jf.InputError, match=r"static setting.*jf\.compare"):
        jf.sweep(lambda n: methods.nlda(num_features=n), [2, 3], faces, splits)
    model = jf.fit(methods.nlda(), train, calibrate=False)
    np.testing.assert_allclose(jax.jit(jf.score)(model, train), jf.score(model, train), atol=1e-2)
    with pytest.raises(jf.InputError, match=r"functools\.partial\(jf\.score, num_people"):
        jax.jit(jf.score)(model.without_names(), train)
