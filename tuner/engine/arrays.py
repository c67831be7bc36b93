"""Names for the kinds of NumPy array that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Features = NDArray[np.float32]
"""A row for each of a table's rows, as a model takes them."""
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
"""Of rows, classes or particles."""
Values = NDArray[Any]
"""Numbers or labels, of whichever type a table's column has."""
Split = tuple[Indices, Indices]
"""The rows to fit on, and the rows to score on."""
