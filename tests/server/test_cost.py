import pytest

from tests.server.cost_suite import *  # noqa: F403
from tests.support.servers import Serve


@pytest.fixture(scope="module")
def priced(cost_settings, tmp_path_factory):
    with Serve(tmp_path_factory.mktemp("priced"), **cost_settings) as server:
        yield [server]
        assert b"sk-test" not in server.stored_bytes() + server.log.read_bytes()
