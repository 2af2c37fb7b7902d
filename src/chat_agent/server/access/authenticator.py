"""What the app needs from whatever says who is calling."""

from typing import Literal, Protocol

from starlette.requests import HTTPConnection


class Authenticator(Protocol):
    """Says who a request is from."""

    @property
    def mode(self) -> Literal["open", "keys", "own"]:
        """Whether callers need nothing, one of our keys, or what the manifest's own auth asks."""

    def check_setup(self) -> None:
        """Raise SettingsError if serving like this would leave users' data unguarded."""

    async def identify(self, request: HTTPConnection) -> str:
        """The caller's identity, which is OPEN_IDENTITY in open mode. Raises Refused."""
