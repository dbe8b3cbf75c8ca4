import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reference

import jaxface as jf
from jaxface import methods


def brute_force_scores(copies, labels, ridge):
    """Refit a ridge regression for each image, with all its copies left out."""
    x, targets = (
        np.concatenate(copies),
        np.tile(labels[:, None] == np.unique(labels), (len(copies), 1)),
    )
    shift, scores = ridge * x.var(0).sum(), []
    for image in range(len(labels)):
        kept = np.arange(len(x)) % len(labels) != image
        mean, offset = x[kept].mean(0), targets[kept].mean(0)
        centred = x[kept] - mean
        weights = np.linalg.solve(
            centred @ centred.conj().T + shift * np.eye(kept.sum()), targets[kept] - offset
        )
        scores.append(offset + ((x[image] - mean) @ centred.conj().T @ weights).real)
    return np.array(scores)


@pytest.mark.parametrize("case", ["complex", "mirrored", "personal"])
@pytest.mark.once
def test_closed_form_equals_refitting(case, train):
    images, labels = np.asarray(train.images) / 255, np.asarray(train.labels)
    pixels, gabor = images.reshape(len(images), -1), reference.gabor_vectors(images, 1)

    def fused_scores(beta):
        return brute_force_scores([reference.fused(gabor, pixels, slice(None), beta)], labels, 0.05)

    if case == "complex":
        method, expected = methods.glu_lda(beta=0.7, ridge=0.05), fused_scores(0.7)
    elif case == "mirrored":
        method = methods.symm_nlda_1(transform="mirror", ridge=0.05)
        expected = brute_force_scores(
            [pixels, images[:, :, ::-1].reshape(pixels.shape)], labels, 0.05
        )
    else:
        betas = np.linspace(0.2, 2, 6)
        method = methods.glu_lda(weighting=jf.PersonWeights([1] * 6, betas), ridge=0.05)
        expected = np.stack([fused_scores(beta)[:, n] for n, beta in enumerate(betas)], 1)
    np.testing.assert_allclose(jf.held_out_scores(method, train)[0], expected, atol=1e-3)


def test_a_duplicate_cannot_answer_for_its_twin(train):
    method = methods.nlda()
    np.testing.assert_allclose(
        jf.loss(method, train[np.r_[:22, 0, 5]]), jf.loss(method, train), rtol=1e-3
    )


class Logit(eqx.Module):
    value: jax.Array

    def __call__(self):
        return jax.nn.sigmoid(self.value), jax.nn.sigmoid(-self.value)


@pytest.mark.parametrize(
    "weighting",
    [jf.ScalarWeights(1, 3), jf.BandWeights(), jf.PersonWeights.equal(6), Logit(jnp.zeros(()))],
    ids=lambda weighting: type(weighting).__name__,
)
@pytest.mark.once
def test_tuning_lowers_the_loss_and_moves_only_the_weights(weighting, train):
    method = methods.glu_lda(weighting=weighting)
    tuned, history = jf.tune(method, train, steps=10)
    assert history.shape == (11,)
    assert history[-1] < history[0]
    np.testing.assert_allclose(
        history[::10], [jf.loss(own, train) for own in (method, tuned)], rtol=1e-3
    )
    chex.assert_trees_all_equal(tuned.features, method.features)


@pytest.mark.once
def test_gabor_leaves_can_be_tuned_with_a_line_search(train):
    method = methods.glu_lda(stride=3)
    tuned, history = jf.tune(
        method, train, optax.lbfgs(), steps=3, leaves=lambda m: m.features.bank.sigma
    )
    assert history[-1] < history[0]
    assert tuned.features.bank.sigma != method.features.bank.sigma
    chex.assert_trees_all_equal(tuned.weighting, method.weighting)


@pytest.mark.once
def test_own_losses_are_followed(train):
    method = methods.glu_lda()
    own = jf.tune(
        method, train, optax.sgd(0.2), pull=0, loss=lambda m, _: jnp.log(m.weighting.beta / 3) ** 2
    )
    assert own[0].weighting.beta == pytest.approx(3, rel=1e-3)
    _, history = jf.tune(method, train, steps=0, criterion=lambda scores, _: scores.var())
    assert history[0] == pytest.approx(float(jf.held_out_scores(method, train)[0].var()), rel=1e-4)


@pytest.mark.parametrize(
    "leaves", [lambda m: m.weighting, lambda m: m.features], ids=["weights", "gabor"]
)
def test_tuning_inside_splits_equals_a_loop(leaves, faces, splits):
    method = methods.glu_lda(stride=3)
    report = jf.evaluate(method, faces, splits, tune=jf.Tuning(steps=4, leaves=leaves))
    alone = jax.vmap(lambda rows: jf.tune(method, faces[rows], steps=4, leaves=leaves))(
        splits.train
    )
    chex.assert_trees_all_close((report.tuned, report.history), alone, rtol=5e-3)
    second = jax.tree.map(lambda leaf: leaf[1], report.tuned)
    model = jf.fit(second, faces[splits.train[1]], calibrate=False)
    np.testing.assert_array_equal(report.predictions[1], jf.predict(model, faces[splits.probe[1]]))


@pytest.mark.once
def test_nothing_to_work_on_is_said_plainly(faces):
    lone, method = faces[np.unique(faces.labels, return_index=True)[1]], methods.glu_lda()
    with pytest.raises(jf.InputError, match="no weights to tune"):
        jf.tune(methods.eigenfaces(), faces)
    with pytest.raises(jf.InputError, match="second image"):
        jf.loss(method, lone)
    with pytest.warns(UserWarning, match="starting weights stay"):
        chex.assert_trees_all_equal(jf.tune(method, lone)[0], method)
