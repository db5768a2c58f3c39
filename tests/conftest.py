import pytest

from gputree.backends import gpu_status


@pytest.fixture
def cuda():
    """The `cupy` module, with a GPU to run on."""
    if not gpu_status().usable:
        pytest.skip(gpu_status().description)
    import cupy

    return cupy


@pytest.fixture(params=["numpy", "cuda"])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param
