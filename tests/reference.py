"""Each method in plain float64 NumPy, written from its equations. Samples are rows of `x`.

A `fit_*` function returns a function from row vectors to codes.
"""

import numpy as np
from scipy import linalg, signal


def gabor_kernel(k, phi, sigma, radius):
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    envelope = k**2 / sigma**2 * np.exp(-(k**2) * (x**2 + y**2) / (2 * sigma**2))
    return envelope * (
        np.exp(1j * k * (x * np.cos(phi) + y * np.sin(phi))) - np.exp(-(sigma**2) / 2)
    )


def gabor(images, stride, sigma=2 * np.pi):
    radius, at = max(images.shape[1:]), slice(stride // 2, None, stride)
    bands = [
        signal.fftconvolve(
            images,
            gabor_kernel(np.pi / 2 / 2 ** (v / 2), np.pi * u / 8, sigma, radius)[None],
            "same",
        )[:, at, at]
        for v in range(5)
        for u in range(8)
    ]
    return np.stack(bands, 1).reshape(len(images), 5, 8, *bands[0].shape[1:])


def gabor_vectors(images, stride, magnitude=True):
    bands = gabor(images, stride).reshape(len(images), 40, -1)
    bands = np.abs(bands) if magnitude else bands
    bands = (bands - bands.mean(2, keepdims=True)) / bands.std(2, keepdims=True)
    return unit(bands.reshape(len(images), -1))


def left_views(image, sigma=3.5, scales=6):
    """The left half of each view of `FaceViews`, as (bands, points), for one working image."""
    padded = np.pad((image + 1 / 255) ** 0.3, 15, "edge")
    kernels = [
        [gabor_kernel(np.pi / 2 / 2 ** (v / 2), np.pi * u / 8, sigma, 60) for u in range(8)]
        for v in range(scales)
    ]
    z = np.array([[signal.fftconvolve(padded, k, "same") for k in own] for own in kernels])
    z = z[..., 16:-15:3, 16:-15:3]
    size, root = np.abs(z), np.abs(z) ** 0.5

    def pooled(bands):
        for axis, width, step in ((2, 1.6, 2), (3, 4.0, 3)):
            at = np.arange(bands.shape[axis])
            weights = np.exp(-((at[1::step, None] - at) ** 2) / (2 * width**2))
            weights /= weights.sum(1, keepdims=True)
            bands = np.moveaxis(np.tensordot(weights, bands, (1, axis)), 0, axis)
        return bands

    def rectified(a, b):
        return pooled(np.maximum(np.concatenate([a, -a, b, -b], 1), 0))

    def floor(bands, share):
        return share * bands.mean((1, 2, 3), keepdims=True) + 1e-6

    down, across = (2 * np.gradient(root, axis=axis)[..., 1:-1, 1:-1] for axis in (2, 3))
    tones = np.exp(-((9 * image[1::3, 1::3] - np.arange(10)[:, None, None]) ** 2))
    views = [
        np.sqrt(rectified(z.real, z.imag) + 1e-6),
        rectified(down, across),
        pooled(root),
        root / (root.mean(1, keepdims=True) + floor(root, 0.1)),
        np.concatenate([part / (size + floor(size, 0.2)) for part in (z.real, z.imag)], 1),
        np.sqrt(pooled(tones[None]) + 1e-6),
    ]
    views = [view[..., : -(-view.shape[3] // 2)].reshape(len(view), -1) for view in views]
    return [unit(view - view.mean(1, keepdims=True)) / np.sqrt(len(view)) for view in views]


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def eigen(matrix):
    """The eigenpairs in the range, largest first."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-11 * values.max()
    return values[kept][::-1], vectors[:, kept][:, ::-1]


def class_means(x, y):
    return np.stack([x[y == label].mean(0) for label in np.unique(y)])


def scatters(x, y):
    _, index, counts = np.unique(y, return_inverse=True, return_counts=True)
    residuals, means = x - class_means(x, y)[index], class_means(x, y) - x.mean(0)
    return residuals.T @ residuals.conj() / len(x), means.T * counts @ means.conj() / len(x)


def projection(x, w):
    return lambda z: (z - x.mean(0)) @ w.conj()


def total_range(x):
    """The eigenvectors of St, from the SVD, with the library's documented sign rule."""
    scores, values, axes = np.linalg.svd(x - x.mean(0), full_matrices=False)
    kept = values > 1e-9 * values[0]
    sizes = np.abs(scores[:, kept]) ** 2
    furthest = scores[(sizes >= 0.98 * sizes.max(0)).argmax(0), np.flatnonzero(kept)]
    return axes[kept].T * furthest / np.abs(furthest)


def fit_pca(x, y=None, count=None, whiten=False):
    w = total_range(x)[:, :count]
    return projection(x, w / projection(x, w)(x).std(0) if whiten else w)


def null_space_basis(x, y, whiten=0.0):
    """The GLU-LDA paper's three steps."""
    big_y = total_range(x)
    within, between = scatters(x @ big_y.conj(), y)
    values, vectors = np.linalg.eigh(within)
    q = vectors[:, values < 1e-11 * np.trace(within + between).real]
    gb, psi = eigen(q.conj().T @ between @ q)
    return big_y @ q @ psi * gb ** (-whiten / 2)


def null_space_by_within_range(x, y):
    within, between = scatters(x, y)
    q = eigen(within)[1]
    p = np.eye(len(q)) - q @ q.conj().T
    return eigen(p @ between @ p)[1]


def fit_nlda(x, y, whiten=0.0):
    return projection(x, null_space_basis(x, y, whiten))


def fit_ridge_nlda(x, y, ridge, whiten):
    big_y = total_range(x)
    z = (x - x.mean(0)) @ big_y.conj()
    within, between = scatters(z, y)
    shifted = within + between + _shift(x, ridge) * np.eye(len(within))
    q = linalg.orth(np.linalg.solve(shifted, class_means(z, y).T), 1e-9)
    gb, psi = eigen(q.conj().T @ between @ q)
    return projection(x, big_y @ q @ psi * gb ** (-whiten / 2))


def _shift(x, ridge):
    return ridge * x.var(0).sum() / min(x.shape)


def fit_fisher(x, y, components=None, ridge=0.0):
    axes = total_range(x)[:, :components]
    within, between = scatters(x @ axes.conj(), y)
    w = linalg.eigh(between, within + _shift(x, ridge) * np.eye(len(within)))[1]
    return projection(x, axes @ w[:, ::-1][:, : len(np.unique(y)) - 1])


def fit_dlda(x, y):
    within, between = scatters(x, y)
    values, vectors = eigen(between)
    z = vectors / np.sqrt(values)
    values, vectors = np.linalg.eigh(z.T @ within @ z)
    return projection(x, z @ vectors / np.sqrt(values))


def _pair_weights(means, exponent):
    squares = ((means[:, None] - means) ** 2).sum(-1)
    others = ~np.eye(len(means), dtype=bool)
    return np.maximum(squares / squares[others].mean(), 0.01) ** (-exponent / 2) * others


def fit_dflda(x, y, exponent, steps, strength=0.03):
    within, plain = scatters(x, y)
    means, priors = class_means(x, y), np.unique(y, return_counts=True)[1] / len(y)
    pulls = (np.sqrt(_pair_weights(means, exponent))[..., None] * (means[:, None] - means)).sum(1)
    between = pulls.T * priors @ pulls
    values, vectors = eigen(strength * between * np.trace(plain) / np.trace(between))
    z = vectors / np.sqrt(values)
    values, vectors = np.linalg.eigh(np.eye(len(values)) + z.T @ within @ z)
    w = z @ vectors / np.sqrt(values)
    for size in range(w.shape[1], 1, -1):
        for step in range(steps):
            shrunk = means @ w[:, :size]
            shrunk[:, -1] *= 0.1 ** (step / steps)
            gaps = shrunk[:, None] - shrunk
            weighted = np.einsum("ij,ija,ijb->ab", _pair_weights(shrunk, exponent), gaps, gaps)
            w[:, :size] = w[:, :size] @ np.linalg.eigh(weighted)[1][:, ::-1]
    return projection(x, w)


def fit_kernel_nlda(x, y, kernel, whiten=1.0):
    """Null-space LDA on explicit coordinates of the kernel's feature space."""
    mean, scale = x.mean(0), np.sqrt(x.var(0).sum())
    references = (x - mean) / scale
    values, vectors = eigen(kernel(references, references))

    def lift(z):
        return kernel((z - mean) / scale, references) @ vectors / np.sqrt(values)

    project = fit_nlda(lift(x), y, whiten)
    return lambda z: project(lift(z))


def rbf(gamma):
    return lambda a, b: np.exp(-gamma * (np.abs(a[:, None] - b) ** 2).sum(-1) / 2)


def polynomial(gamma, degree):
    return lambda a, b: (1 + gamma * a @ b.conj().T) ** degree


def fused(local, pixels, train, beta, concatenate=False, components=100):
    scores = beta * unit(fit_pca(pixels[train], count=components)(pixels))
    if concatenate:
        return np.concatenate([local, scores], 1)
    return local + 1j * np.pad(scores, ((0, 0), (0, local.shape[1] - scores.shape[1])))


def distances(probes, gallery, metric="l2"):
    if metric == "cosine":
        return 1 - (unit(probes) @ unit(gallery).conj().T).real
    return np.linalg.norm(probes[:, None] - gallery, {"l2": 2, "l1": 1}[metric], axis=2)


def by_person(table, labels):
    return np.stack([table[:, labels == label].min(1) for label in np.unique(labels)], 1)
