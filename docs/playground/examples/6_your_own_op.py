# Check a backward rule
import tinygrad_edu as te
from tinygrad_edu.testing import GradientError, verify

# This rule has a mistake. Correct it, and run again.
cube = te.Op("cube", lambda x: x**3, lambda g, out, x: g * 2 * x**2)

try:
    print(verify(cube, "(...)", seed=0))  # "(...)": any shape
except GradientError as error:
    print(error)
