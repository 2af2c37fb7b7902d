"""How a route refuses a request."""

from starlette.responses import JSONResponse


class Refused(Exception):
    """A request that cannot be carried out.

    `detail` is one sentence for the user. `code` names the cause, where the page has its own
    translation of that sentence.
    """

    def __init__(
        self,
        status: int,
        detail: str,
        *,
        code: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.code = code
        self.headers = headers or {}

    def response(self) -> JSONResponse:
        """The refusal in the form that the server's own routes use."""
        body = {"detail": self.detail} | ({"code": self.code} if self.code else {})
        return JSONResponse(body, self.status, self.headers)
