import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    """Axes on a figure that pyplot does not manage."""
    return Figure().subplots()
