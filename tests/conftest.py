import json
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def worked():
    """The worked examples of the course, by name."""
    return json.loads((Path(__file__).parent / "data" / "worked_examples.json").read_text())
