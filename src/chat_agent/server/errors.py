"""How a route refuses a request."""

from starlette.responses import JSONResponse

# A refusal from a standard route has no field for its code, so this header carries it.
CODE_HEADER = "x-refusal-code"
_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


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

    def as_openai_error(self) -> dict[str, object]:
        """The refusal in the form that OpenAI's clients read."""
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _OPENAI_TYPES.get(self.status, usual)
        return {"error": {"message": self.detail, "type": kind, "param": None, "code": self.code}}

    def response(self, path: str = "") -> JSONResponse:
        """The refusal in the form that the server's own routes use, or OpenAI's under /v1."""
        if path.startswith("/v1/"):
            status = 400 if self.status == 422 else self.status
            return JSONResponse(self.as_openai_error(), status, self.headers)
        body = {"detail": self.detail} | ({"code": self.code} if self.code else {})
        return JSONResponse(body, self.status, self.headers)
