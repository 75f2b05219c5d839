"""The constants of exp and erfc, shared by every back end and the NumPy twin.

Libraries' own functions differ in the last bit, so the smooth activations are made of + - * /.
"""

import math

import numpy as np

LOG2_E = 1.4426950408889634
LN2_HIGH = 0.6931471803691238
"""The high part of ln 2 ends in zeros, so that a whole multiple of it is exact."""
LN2_LOW = 1.9082149292705877e-10
LARGEST_EXPONENT, LARGEST_ERFC_ARGUMENT = 750.0, 28.0
"""Beyond these, the results are zero or infinite in float64."""
ROOT_TWO = 1.4142135623730951
ROOT_TWO_OVER_PI = 0.7978845608028654
CUBIC = 0.044715

EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
"""Taylor's series, the highest power first. The argument is at most ln 2 / 2."""

# fmt: off
ERFC_SERIES = np.array([
    1.4271002325465475e-08, 9.606207776089113e-08, -3.4660137002818085e-09,
    -8.419188456315615e-07, 3.784357332225359e-07, 5.7488316320960225e-06,
    -1.1272978585231567e-05, -2.443028184973729e-05, 0.00015064005697033983,
    -0.0001992434827080497, -0.0007577773357546686, 0.005031966706438892,
    -0.016197733524042843, 0.03716751600621768, -0.06633036585215078,
    0.09373283496218249, -0.10103906603477862, 0.06809705425595892,
    0.015379652102595913, -0.13962111684057552, 1.2329951186255526,
])
"""(1 + 2a) exp(a²) erfc(a) in powers of t = (a - 4) / (a + 4), the highest first.

The coefficients are mpmath's `chebyfit` for t from -1 to 0.75, with an error below 6e-16.
"""
# fmt: on
