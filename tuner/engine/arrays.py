"""Names for the kinds of NumPy array that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Features = NDArray[np.float32]
"""A table's rows, encoded as the matrix that a model takes."""
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
"""Integer indices, such as those of rows, classes or particles."""
Values = NDArray[Any]
"""Numbers or labels, of whichever type a table's column has."""
Split = tuple[Indices, Indices]
"""The indices of the rows to fit on, and of the rows to score on."""
