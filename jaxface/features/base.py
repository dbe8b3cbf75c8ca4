"""Feature extractors. They see one image at a time and no label, so all splits share them."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact

from jaxface.features.wavelets import GaborBank, gabor_bank, map_images, strided_filters
from jaxface.linalg.arrays import map_chunks, safe_power, standardize
from jaxface.preprocess import unit_range
from jaxface.runtime.checks import require
from jaxface.runtime.leaves import as_scale

Images = Float[Array, "images ..."]
View = Inexact[Array, "images *bands points"]
BAND_FLOOR = 1e-10  # the variance of a Gabor band that holds only rounding error


class Features(eqx.Module):
    """Turns a batch of images in 0-1 into a view, or a tuple of views.

    The axes of a view between the first and the last are its bands, which can be weighted apart.
    """

    takes_integers: ClassVar[bool] = False  # if so, no float copy of all the images is made
    has_unit_length: ClassVar[bool] = False

    @abc.abstractmethod
    def __call__(self, images: Images) -> View | tuple[View, ...]: ...


class Pixels(Features):
    """The pixels themselves; or, given feature vectors in place of images, those."""

    takes_integers: ClassVar[bool] = True

    def __call__(self, images: Images) -> Inexact[Array, "images points"]:
        return images.reshape(len(images), -1)


class Gabor(Features):
    """Sampled Gabor responses, each band standardised, the whole of length one.

    Attributes:
        stride: The step between samples, √ρ. The default follows the image size.
        output: The responses' magnitudes, or the complex responses themselves.
        compression: A power for the magnitudes. Below one, it evens out strong lighting.
    """

    takes_integers: ClassVar[bool] = True
    has_unit_length: ClassVar[bool] = True
    bank: GaborBank = eqx.field(default_factory=gabor_bank)
    stride: int | None = eqx.field(static=True, default=None)
    output: Literal["magnitude", "complex"] = eqx.field(static=True, default="magnitude")
    compression: Float[Array, ""] | None = eqx.field(converter=as_scale, default=None)

    def __check_init__(self) -> None:
        require(self.output in ("magnitude", "complex"), 'output is "magnitude" or "complex".')

    def __call__(self, images: Images) -> Inexact[Array, "images scales orientations points"]:
        require_images(images, "Gabor features")
        filters = strided_filters(self.bank, images.shape, self.stride)

        def describe(chunk: Images) -> Array:
            real, imag = filters(chunk if chunk.dtype.kind == "f" else unit_range(chunk))
            if self.output == "complex":
                bands = jax.lax.complex(real, imag)
            else:
                power = 1.0 if self.compression is None else self.compression
                bands = safe_power(real**2 + imag**2, power / 2)
            bands = standardize(bands.reshape(*bands.shape[:2], -1, len(chunk)), 2, BAND_FLOOR)
            return jnp.moveaxis(bands, -1, 0) * (len(chunk) / bands.size) ** 0.5

        return map_images(describe, images)


class EachImage(Features):
    """A user's function, or `eqx.Module`, from one image to its features."""

    function: Callable[[Array], Any]

    def __init__(self, function: Callable[[Array], Any]):
        self.function = as_pytree(function)

    def __call__(self, images: Images) -> View | tuple[View, ...]:
        return map_chunks(jax.vmap(self.function), images, 256)


def as_features(extractor: Features | Callable[[Array], Any]) -> Features:
    return extractor if isinstance(extractor, Features) else EachImage(extractor)


def as_pytree(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a plain function out of the leaves, which must all be arrays."""
    require(callable(function), f"{function!r} is not a function. Pass a function or a module.")
    is_leaf = jax.tree_util.all_leaves([function])
    return StaticFunction(function) if is_leaf else function


class StaticFunction(eqx.Module):
    function: Callable[..., Any] = eqx.field(static=True)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def require_images(images: Array, purpose: str) -> None:
    require(
        images.ndim == 3,
        f"Images are needed for {purpose}, but these are feature vectors. Pass (images, height, "
        "width), or choose a method that takes vectors, such as nlda or ridge-lda.",
    )
