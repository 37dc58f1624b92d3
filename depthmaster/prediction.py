"""What the estimator returns."""

from dataclasses import dataclass

import numpy as np

from depthmaster.encodings import DepthEncoding


@dataclass(frozen=True)
class Prediction:
    """`values` is float32 HxW in [0, 1], the size of the picture. `encoding` says what the values mean."""

    values: np.ndarray
    encoding: DepthEncoding

    def to_metres(self) -> np.ndarray:
        """Float32 HxW metres, from a model trained on a fixed range."""
        return self.encoding.decode(self.values)
