"""How hard these tests look. By default they are seeded and quick.

`THOROUGH=1 pytest tests/testing` looks far harder, from fresh seeds.
"""

import os

from hypothesis import HealthCheck, settings

THOROUGH = bool(os.environ.get("THOROUGH"))
SEED = None if THOROUGH else 0


def profile(examples):
    """Settings for a `@given` test that tries `examples` inputs when it is quick."""
    return settings(
        max_examples=examples * (20 if THOROUGH else 1),
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
