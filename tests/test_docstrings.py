"""The examples in docstrings run, and the shapes in signatures are enforced."""

import doctest
import importlib
from pathlib import Path

import jax
import jaxtyping
import numpy as np
import pytest

import jaxface as jf
from jaxface.linalg.arrays import adjoint
from jaxface.linalg.derivatives import solve_semidefinite

pytestmark = pytest.mark.once
ROOT = Path(jf.__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("jaxface/**/*.py"))
    if ">>>" in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"jf": jf, "np": np, "jax": jax, "jnp": jax.numpy}
    names["faces"] = jf.synthetic_faces(6, 5, size=(20, 18))
    results = doctest.testmod(importlib.import_module(name), globs=names)
    assert results.attempted and not results.failed


def test_shapes_are_enforced():
    with pytest.raises(jaxtyping.TypeCheckError):
        adjoint(np.ones(3))
    with pytest.raises(jaxtyping.TypeCheckError):
        solve_semidefinite(np.eye(3), np.ones((4, 1)))
