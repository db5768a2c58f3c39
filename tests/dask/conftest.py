import pytest

from tests.dask.clusters import start_cluster
from tests.tools import HOSTS


@pytest.fixture(scope="module")
def client():
    with start_cluster(HOSTS[0], HOSTS[-1]) as client:
        yield client
