"""Which pixel value is white. It is settled once, for a whole array, where data enters.

From there on, pixels are *standard*: `uint8` in 0-255, or floats on a scale where white is one.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Num

from jaxface.runtime.checks import array_module, checked, is_traced, require

WHITE_8, WHITE_16 = 255.0, 65535.0
OVERSHOOT = 2.0  # interpolation and gain leave floats somewhat above white
OUTLIERS = 0.01  # the share of floats that may lie further out, as hot pixels do
LEAST_16_BIT_PEAK = 2.0**14  # 10-, 12- and 14-bit cameras also write 16-bit files
# Centred pixels have a root mean square of about 40 in 0-255, and under 3 once standardised.
MOST_STANDARDISED = 8.0
STATE_IT = "State the value of white, as in jf.Faces(..., pixel_range=4095) (--pixel-range 4095)."

SETTLED = jax.make_user_context(False)
"""True while a method's own steps run, so that none of them judges the range again."""


@dataclasses.dataclass(frozen=True)
class PixelRange:
    """What a model remembers of its training pixels.

    Attributes:
        white: The value of white, as they were given.
        peak: Their greatest size, with white as one. Standardised images exceed one.
    """

    white: float
    peak: float


def white_level(
    images: Num[ArrayLike, "..."], stated: float | None = None, training: PixelRange | None = None
) -> Any:
    """The value of white: the one stated, or else the lowest of 1, 255 and 65535 that fits.

    Args:
        training: For probes, the range of the model's training images, which is a reading too.
    """
    if stated is not None:
        require(0 < stated < np.inf, f"pixel_range is {stated}. Pass the value of white, above 0.")
        return float(stated)
    xp = array_module(images)
    values = xp.asarray(images)
    known, peak = (training.white, training.peak) if training else (WHITE_8, 1.0)
    if values.dtype == bool:
        return 1.0
    if values.dtype == np.uint8 and not 1 < known < WHITE_8:
        return WHITE_8
    sizes = xp.abs(values.astype("float32"))
    largest = sizes.max()
    whole = True if values.dtype.kind in "iu" else (sizes == xp.floor(sizes)).all()

    def holds(white: float) -> Any:
        limit = white * max(peak, 1.0)
        return xp.where(whole, largest <= limit, (sizes > OVERSHOOT * limit).mean() <= OUTLIERS)

    signed = (values < 0).mean() > 10 * OUTLIERS
    standardised = signed & ((sizes**2).mean() < MOST_STANDARDISED**2)
    # Zeros and ones alone are a nearly black 8-bit image, if that is what the model was given.
    nearly_black = whole & (values.dtype.kind in "iu" or (training is not None and known > 1))
    readings = {
        1.0: xp.where(nearly_black, False, holds(1.0) | standardised),
        WHITE_8: holds(WHITE_8) | (largest <= OVERSHOOT * WHITE_8) & (values.dtype.kind == "f"),
        WHITE_16: holds(WHITE_16) & (largest >= LEAST_16_BIT_PEAK),
    }
    if known > 1:
        readings[known] = readings.get(known, False) | holds(known)
    whites = sorted(readings)
    fits = xp.stack([readings[white] for white in whites])
    ranges = "0-1, 0-255 or 0-65535"
    if training is not None:
        ranges = f"the model's training range of 0-{known:g}, nor {ranges}"
    message = f"The pixels do not span {ranges}, so their scale is in doubt. {STATE_IT}"
    white = xp.asarray(whites)[fits.argmax()]
    # NaN and infinite pixels have a message of their own.
    white = checked(white, {message: ~fits.any() & xp.isfinite(largest)})
    return white if xp is jnp else float(white)


def standard_pixels(images: Any, white: Any) -> Any:
    """Bytes stay compact if white is 255. All else becomes floats, with white as one."""
    if not is_traced(white):
        if images.dtype == np.uint8 and white == WHITE_8:
            return images
        if images.dtype in (np.float32, np.float64) and white == 1:
            return images
    xp = array_module(images, white)
    precision = np.float64 if images.dtype == np.float64 else jnp.result_type(float)
    return xp.asarray(images).astype(precision) / white


def range_of(images: Num[ArrayLike, "..."], white: float) -> PixelRange:
    """The range to remember for these training images."""
    if is_traced(images) or np.asarray(images).dtype.kind != "f":
        return PixelRange(white, 1.0)
    # Rounded up to a power of two, so that similar sets share a user's compiled programs.
    peak = max(float(np.abs(np.asarray(images)).max()) / white, 1.0)
    return PixelRange(white, 2.0 ** float(np.ceil(np.log2(peak))))
