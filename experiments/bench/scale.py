"""Large jobs on generated faces. Each runs in a process of its own, to measure its peak memory."""

import dataclasses
import multiprocessing
import resource
from collections.abc import Iterator

import jax
import numpy as np

import jaxface as jf
from bench.timing import Job, duration, once
from jaxface.recognition.gallery import Gallery

HEADER = ["Job", "A tenth of it", "All of it"]
KEY = jax.random.key(0)


def many_splits(share: float) -> Job:
    """`glu-lda`, 1,000 splits of 400 images of 112x92"""
    faces = jf.synthetic_faces(40, 10, size=(112, 92))
    splits = jf.per_class_splits(KEY, faces, 5, int(1000 * share))
    return lambda: jf.evaluate(jf.methods.glu_lda(), faces, splits)


def grid(share: float) -> Job:
    """`glu-lda`, 100 weights by 10 splits"""
    faces, betas = (
        jf.synthetic_faces(40, 10, size=(112, 92)),
        np.geomspace(0.1, 10, int(100 * share)),
    )
    splits = jf.per_class_splits(KEY, faces, 5, 10)
    return lambda: jf.sweep(lambda beta: jf.methods.glu_lda(beta=beta), betas, faces, splits)


def _like_lfw(share: float) -> jf.Faces:
    counts = np.ones(int(5749 * share), int)
    counts[0] = 500 * share
    several = np.arange(int(13233 * share) - counts.sum()) % int(1600 * share)
    return jf.synthetic_faces(
        len(counts),
        (counts + np.bincount(several + 1, minlength=len(counts))).tolist(),
        size=(64, 64),
    )


def default_fit(share: float) -> Job:
    """`fused-nlda` fitted to 13,233 images of 64x64, of 5,749 people, with thresholds"""
    faces = _like_lfw(share)
    return lambda: jf.fit(jf.methods.fused_nlda(), faces)


def default_tune(share: float) -> Job:
    """`fused-nlda` tuned on 13,233 images of 64x64, of 5,749 people, and fitted to them"""
    faces = _like_lfw(share)
    return lambda: jf.fit(jf.tune(jf.methods.fused_nlda(), faces)[0], faces)


def large_gallery(share: float) -> Job:
    """`fused-nlda` with a gallery of 100,000 images of 32x32; 256 identified"""
    training = jf.synthetic_faces(40, 5, size=(32, 32), seed=1)
    others = jf.synthetic_faces(int(25_000 * share), 4, size=(32, 32))
    method, probes = jf.methods.fused_nlda(), others.images[:256]
    return lambda: jf.identify(jf.fit(method, training, gallery=others), probes)


def ridge_fit(share: float) -> Job:
    """`ridge-lda` fitted to those 13,233 images; 1,000 identified"""
    faces = _like_lfw(share)
    return lambda: jf.identify(
        jf.fit(jf.methods.ridge_lda(), faces), faces.images[: int(1000 * share)]
    )


def large_evaluate(share: float) -> Job:
    """`glu-lda` on those faces: one split that trains on 500 people"""
    faces = _like_lfw(share)
    splits = jf.people_splits(KEY, faces, int(500 * share), 1)
    return lambda: jf.evaluate(jf.methods.glu_lda(), faces, splits)


def streaming(share: float) -> Job:
    """`ridge-lda` fitted to 50,000 images of 48x48, of 1,000 people"""
    faces = jf.synthetic_faces(int(1000 * share), 50, size=(48, 48))
    return lambda: jf.fit(jf.methods.ridge_lda(), faces)


def million(share: float) -> Job:
    """Top 10 people for 256 probes, in a gallery of a million codes of 64 features"""
    faces, count = jf.synthetic_faces(65, 4, size=(32, 32)), int(10**6 * share)
    codes = np.random.default_rng(0).standard_normal((count, 64), np.float32)
    gallery = Gallery.of((codes, np.arange(count, dtype=np.int32) // 4, np.ones(count, bool)))
    model = dataclasses.replace(jf.fit(jf.methods.ridge_lda(), faces), gallery=gallery)
    return lambda: jf.identify(model, faces.images[:256], top_k=10)


JOBS = {
    job.__name__: job
    for job in (
        many_splits,
        grid,
        default_fit,
        default_tune,
        ridge_fit,
        large_evaluate,
        streaming,
        large_gallery,
        million,
    )
}


def _run(name: str, share: float) -> str:
    seconds = once(JOBS[name](share))
    return (
        f"{duration(seconds)}, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB"
    )


def scale(names: list[str]) -> Iterator[list[str]]:
    """Times include compiling."""
    for name in names:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            cells = [pool.apply(_run, (name, share)) for share in (0.1, 1)]
        yield [str(JOBS[name].__doc__), *cells]
