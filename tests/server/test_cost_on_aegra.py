import pytest

from tests.server.cost_suite import *  # noqa: F403
from tests.support.aegra import Cluster


@pytest.fixture(scope="module")
def cluster(cost_settings, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("priced"), **cost_settings) as cluster:
        yield cluster


@pytest.fixture
def priced(cluster):
    return cluster.servers
