"""Faces drawn from a few dozen random numbers, for examples and tests that need no download."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxface.data.faces import Faces
from jaxface.runtime.checks import require
from jaxface.runtime.memory import require_memory

Field = Float[np.ndarray, "images height width"]
TRAITS, MARKS = 16, 6
CHUNK_PIXELS = 2**16


def synthetic_faces(
    num_people: int = 30,
    images_per_person: int | list[int] = 10,
    *,
    size: tuple[int, int] = (64, 56),
    seed: int = 0,
) -> Faces:
    """Drawn faces that vary in pose, light and expression. They resemble no real person.

    Args:
        images_per_person: One count for everyone, or a count for each person.
    """
    require(
        num_people > 0 and np.min(images_per_person) > 0 and min(size) > 1,
        "Ask for at least one person, one image of each, and a size of at least 2x2.",
    )
    require(np.size(images_per_person) in (1, num_people), "Give one count, or one a person.")
    count = int(np.mean(images_per_person) * num_people)
    require_memory(2 * count * (size[0] * size[1] + 400), "Ask for fewer or smaller faces.")
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(num_people), images_per_person)
    people = random.uniform(-1, 1, (num_people, TRAITS + 3 * MARKS)).astype(np.float32)
    images, step = np.empty((len(labels), *size), np.uint8), max(1, CHUNK_PIXELS // np.prod(size))
    for start in range(0, len(labels), step):
        traits = people[labels[start : start + step]].T[..., None, None]
        drawn = _photograph(traits, size, random)
        images[start : start + step] = np.clip(255 * drawn, 0, 255).round()
    return Faces(images, labels)


def _photograph(traits: np.ndarray, size: tuple[int, int], random: np.random.Generator) -> Field:
    scene = random.uniform(-1, 1, (10, *traits.shape[1:])).astype(np.float32)
    yaw, pitch, roll, zoom, slide, side_light, top_light, exposure, smile, wall = scene
    v, u = (np.linspace(-1, 1, length, dtype=np.float32) for length in size)
    u, v = u + 0.06 * slide, v[:, None] + 0.05 * pitch
    x, y = (u + 0.12 * roll * v) * (1 + 0.06 * zoom), (v - 0.12 * roll * u) * (1 + 0.06 * zoom)
    width, jaw, skin = traits[:3]
    outline = (x / (0.76 + 0.06 * width - (0.1 + 0.06 * jaw) * y)) ** 2 + (y / 0.95) ** 2
    # Turning the head moves most what is nearest to the camera.
    depth = np.sqrt(np.clip(1 - outline, 0, 1))
    face = (0.62 + 0.06 * skin) * _features(x + 0.2 * yaw * depth, y, traits, smile)
    light = (0.75 + 0.3 * depth + 0.4 * side_light * x + 0.15 * top_light * y) * (
        1 + 0.15 * exposure
    )
    head = _edge(1 - outline, 0.06)
    noise = 0.02 * random.standard_normal(head.shape, np.float32)
    return head * face * light + (1 - head) * (0.25 + 0.08 * wall) + noise


def _features(x: Field, y: Field, traits: np.ndarray, smile: Any) -> Field:
    """The face's shade relative to its skin, seen from the front."""
    gap, level, eye, brow, slant, nose, nostril, mouth, lips, hairline, parting, hair, beard = (
        traits[3:TRAITS]
    )
    from_eye, eye_y = np.abs(x) - 0.3 - 0.05 * gap, y + 0.18 + 0.05 * level
    nose_y, mouth_y = y - 0.2 - 0.05 * nose, y - 0.5 - 0.05 * mouth + 0.7 * smile * x**2
    shade = (
        1
        + 0.4 * _spot(from_eye, eye_y, 0.12 + 0.02 * eye, 0.04)
        - 1.1 * _spot(from_eye, eye_y, 0.055, 0.05 + 0.01 * eye)
        - 0.55 * _spot(from_eye, eye_y + 0.15 + 0.03 * brow + 0.2 * slant * from_eye, 0.15, 0.03)
        + 0.2 * _spot(x, nose_y + 0.14, 0.05, 0.18)
        - 0.45 * _spot(np.abs(x) - 0.08 - 0.025 * nostril, nose_y, 0.05, 0.035)
        - 0.5 * _spot(x, mouth_y, 0.22 + 0.05 * lips, 0.04 + 0.01 * smile)
        - 0.3 * np.maximum(beard - 0.4, 0) * _edge(y - 0.4, 0.08)
    )
    for across, down, tone in traits[TRAITS:].reshape(MARKS, 3, *traits.shape[1:]):
        shade += 0.14 * tone * _spot(np.abs(x) - 0.3 - 0.25 * across, y - 0.6 * down, 0.1, 0.1)
    covered = _edge(-y - 0.6 - 0.1 * hairline + 0.5 * x**2 + 0.15 * parting * x, 0.04)
    return shade * (1 - covered) + (0.4 + 0.2 * hair) * covered


def _spot(x: Field, y: Field, width: Field | float, height: Field | float) -> Field:
    return np.exp(-np.minimum((x / width) ** 2 + (y / height) ** 2, 20))


def _edge(inside: Field, softness: float) -> Field:
    return 0.5 + 0.5 * np.tanh(inside / softness)
