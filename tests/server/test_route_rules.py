"""Every route of the embedded server, as nobody, a customer, another customer and staff."""

import pytest

from tests.server.route_rules import *  # noqa: F403


@pytest.fixture
def site(login_server):
    return [login_server]
