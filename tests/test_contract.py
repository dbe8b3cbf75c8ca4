"""What every preset promises, on people with unequal numbers of images."""

import functools

import chex
import jax
import numpy as np
import pytest
from conftest import once_but

import jaxface as jf

PERSONAL = jf.methods.glu_lda(weighting=jf.PersonWeights([1] * 6, np.linspace(0.2, 2, 6)))
METHODS = {name: preset() for name, preset in jf.methods.PRESETS.items()} | {"personal": PERSONAL}
METHODS["fused-nlda"] = jf.methods.fused_nlda(features=jf.FaceViews(side=20))
METHODS["fused-plda"] = jf.methods.fused_plda(features=jf.JetHistograms(codewords=8))


# Between them, these use nearly every stage, so they are enough for a second version of JAX.
WIDE = ("fused-nlda", "glu-lda", "kernel-glu-lda", "symm-nlda-2", "fisherfaces", "df-lda")
CASES = once_but(METHODS, *WIDE)
RELOAD = """
import pathlib, numpy as np, jaxface as jf
for path in pathlib.Path().glob("*.probes.npz"):
    name, probes = path.name.split(".")[0], np.load(path)
    assert (jf.predict(jf.load_model(f"{name}.npz"), probes["images"]) == probes["labels"]).all()
    print(name)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory, python):
    """A folder for models. One new process then reloads them all, and must predict the same."""
    folder = tmp_path_factory.mktemp("models")
    yield folder
    reloaded = python("-c", RELOAD, cwd=folder, JAX_DISABLE_MOST_OPTIMIZATIONS="1").stdout.split()
    assert len(reloaded) == len(list(folder.glob("*.probes.npz")))


@pytest.mark.parametrize("name", CASES)
def test_preset_keeps_the_contract(name, faces, splits, compiles, saved):
    method = METHODS[name]
    assert all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(method))
    report = jf.evaluate(method, faces, splits)
    models = [jf.fit(method, faces[train], calibrate=False) for train in splits.train]
    images = [faces[probe].images for probe in splits.probe]
    looped = np.stack([jf.predict(*pair) for pair in zip(models, images, strict=True)])
    np.testing.assert_array_equal(report.predictions, looped)
    np.testing.assert_allclose(
        report.accuracy, (looped == faces.labels[splits.probe]).mean(1), 1e-6
    )

    @jax.jit
    @functools.partial(jax.vmap, in_axes=(None, 0))
    @chex.assert_max_traces(n=1)
    def transformed(method, split):
        model = jf.fit(method, faces[split.train], calibrate=False)
        return jf.predict(model, faces.images[split.probe]), model.gallery.codes

    chex.clear_trace_counter()
    predictions, codes = transformed(method, splits)
    np.testing.assert_array_equal(predictions, looped)
    eager = np.stack([model.gallery.codes for model in models])
    if name == "df-lda":  # rounding turns its first two axes within their plane
        codes, eager = (
            np.concatenate([np.linalg.norm(own[..., :2], axis=-1)[..., None], own[..., 2:]], -1)
            for own in (codes, eager)
        )
    np.testing.assert_allclose(codes, eager, atol=2e-3 * np.abs(eager).max())

    changed, train = jax.tree.map(lambda leaf: leaf * 1.1, method), faces[splits.train[0]]
    with compiles() as seen:
        transformed(changed, splits)
        jf.evaluate(changed, faces, splits)
        jf.predict(jf.fit(changed, train, calibrate=False), images[0])
    assert not seen

    jf.save_model(saved / f"{name}.npz", models[0])
    chex.assert_trees_all_equal(jf.load_model(saved / f"{name}.npz"), models[0])
    np.savez(saved / f"{name}.probes.npz", images=images[0], labels=looped[0])
