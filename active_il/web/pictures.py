"""Pictures as the page receives them."""

import base64
import io
from functools import cached_property

import numpy as np
from PIL import Image

_LOSSLESS_PIXELS = 100_000  # up to here PNG is quick, and keeps a game's pixels sharp
_LONGEST_SIDE = 1280


class Picture:
    """An RGB frame. It is compressed only if a page shows it, which most frames escape."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = np.array(pixels, np.uint8, order="C")  # environments reuse their buffers

    @cached_property
    def encoded(self) -> str:
        """A PNG or JPEG file in base64."""
        image, file = Image.fromarray(self._pixels).convert("RGB"), io.BytesIO()
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        if image.width * image.height <= _LOSSLESS_PIXELS:
            image.save(file, "PNG", compress_level=1)
        else:
            image.save(file, "JPEG", quality=90, subsampling=0)
        return base64.b64encode(file.getvalue()).decode()
