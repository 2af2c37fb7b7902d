"""Verifying a JWT, against a shared secret or against the keys that its issuer publishes."""

import asyncio
import logging
import time
from typing import Any
from urllib.parse import urlsplit

import httpx2
import jwt

from chat_agent.server.errors import Refused
from chat_agent.settings import Settings, is_loopback

logger = logging.getLogger(__name__)

_CLOCK_SKEW_SECONDS = 5
_KEYS_LAST_SECONDS = 300
# Anyone can send a token that names an unknown key, and each must not cost the issuer a request.
_FETCH_GAP_SECONDS = 1
_WITH_SECRET = ("HS256", "HS384", "HS512")
_WITH_PUBLIC_KEY = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "EC": ("ES256", "ES384", "ES512"),
    "OKP": ("EdDSA",),
}


class Tokens:
    """Checks a token's signature, expiry, issuer and audience."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        secrets = settings.jwt_secret.get_secret_value() if settings.jwt_secret else ""
        self._secrets = secrets.split()
        self._published = _PublishedKeys(settings.jwks_url) if settings.jwks_url else None

    async def claims_of(self, token: str) -> dict[str, Any]:
        """The claims of a valid token. Raises Refused, in words that never quote the token."""
        try:
            header = jwt.get_unverified_header(token)
            for key in await self._keys_for(header):
                try:
                    return self._decode(token, key, header["alg"])
                except jwt.InvalidSignatureError:
                    continue
            problem = "its signature is not from a key that this server trusts"
        except jwt.ExpiredSignatureError:
            raise Refused(401, "The token has expired; sign in again.", code="expired") from None
        except jwt.ImmatureSignatureError:
            problem = "it is not valid yet; check the clocks"
        except jwt.InvalidAudienceError:
            problem = "its audience is not CHAT_AGENT_JWT_AUDIENCE"
        except jwt.InvalidIssuerError:
            problem = "its issuer is not CHAT_AGENT_JWT_ISSUER"
        except jwt.MissingRequiredClaimError as error:
            problem = f'it has no "{error.claim}" claim'
        except (jwt.PyJWTError, ValueError, TypeError):
            problem = "it is malformed"
        raise Refused(401, f"The token is refused: {problem}.")

    async def _keys_for(self, header: dict[str, Any]) -> list[Any]:
        """Only keys of the algorithm's own kind, so that a public key never acts as a secret."""
        algorithm = header.get("alg")
        if algorithm in _WITH_SECRET:
            return list(self._secrets)
        published = await self._published.with_id(header.get("kid")) if self._published else []
        return [k.key for k in published if algorithm in _WITH_PUBLIC_KEY.get(str(k.key_type), ())]

    def _decode(self, token: str, key: Any, algorithm: str) -> dict[str, Any]:
        return jwt.decode(
            token,
            key,
            [algorithm],
            # Many issuers write a numeric id as the subject, which the library would refuse.
            {"require": ["exp", "sub"], "verify_sub": False},
            audience=self._settings.jwt_audience,
            issuer=self._settings.jwt_issuer,
            leeway=_CLOCK_SKEW_SECONDS,
        )


class _PublishedKeys:
    """The key set at a URL. PyJWT's own client blocks, and forgets its keys when a fetch fails."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = -float("inf")
        self._fetching: asyncio.Task[None] | None = None

    async def with_id(self, key_id: str | None) -> list[jwt.PyJWK]:
        """The keys that a token with this `kid` may be signed by."""
        is_known = bool(self._matching(key_id))
        if not is_known or time.monotonic() - self._fetched_at > _KEYS_LAST_SECONDS:
            if self._fetching is None or self._fetching.done():
                self._fetching = asyncio.create_task(self._fetch())
            # A known key is trusted until the new set is here, so that no user waits for it.
            if not is_known:
                await asyncio.shield(self._fetching)
        if not self._keys:
            raise Refused(503, "The keys at CHAT_AGENT_JWKS_URL cannot be fetched; try again.")
        return self._matching(key_id)

    def _matching(self, key_id: str | None) -> list[jwt.PyJWK]:
        return [key for key in self._keys if key_id in (None, key.key_id)]

    async def _fetch(self) -> None:
        await asyncio.sleep(max(0, self._fetched_at + _FETCH_GAP_SECONDS - time.monotonic()))
        try:
            self._keys = await asyncio.to_thread(self._download)
        except (httpx2.HTTPError, jwt.PyJWTError, ValueError, AttributeError) as error:
            logger.warning("Cannot read the keys at CHAT_AGENT_JWKS_URL: %s", type(error).__name__)
        self._fetched_at = time.monotonic()

    def _download(self) -> list[jwt.PyJWK]:
        trust_env = not is_loopback(urlsplit(self._url).hostname)
        response = httpx2.get(self._url, timeout=5, trust_env=trust_env).raise_for_status()
        return [
            k for k in jwt.PyJWKSet.from_dict(response.json()).keys if k.public_key_use != "enc"
        ]
