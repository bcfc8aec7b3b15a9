import pytest


@pytest.fixture(params=["numpy", "torch"])
def xp(request):
    """Each test that takes it runs under both libraries."""
    return pytest.importorskip(request.param)
