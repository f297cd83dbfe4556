"""Where an OAUTHBEARER sign-in gets its token. Each new connection asks, so a token may change at any time."""

import base64
import json
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote_plus, urlencode

_REQUEST_SECONDS = 10
_USED_SHARE = 0.5
"""Of a token's life. A broker may end the connection when the token expires."""


class NoToken(OSError):
    """The text never holds a secret."""


class TokenRefused(NoToken):
    """Asking again will not help."""


class Tokens:
    """A token provider, as the Kafka clients call it."""

    def __init__(self, token: Callable[[], str], extensions: dict[str, str]) -> None:
        self.token, self.extensions = token, extensions.copy


def from_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise NoToken(f"the token file cannot be read: {getattr(error, 'strerror', 'it is not text')}") from None


class ClientCredentials:
    """The grant of RFC 6749, section 4.4."""

    def __init__(self, url: str, client: str, secret: str, scope: str | None) -> None:
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._request = urllib.request.Request(url, urlencode(form).encode())
        pair = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
        self._request.add_unredirected_header("Authorization", f"Basic {pair}")
        self._lock = threading.Lock()
        self._token, self._until = "", 0.0

    def __call__(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._until:
                self._token, seconds = self._fetch()
                self._until = now + seconds * _USED_SHARE
            return self._token

    def _fetch(self) -> tuple[str, float]:
        try:
            with urllib.request.urlopen(self._request, timeout=_REQUEST_SECONDS) as response:
                answer = json.load(response)
            return answer["access_token"], float(answer.get("expires_in", 60))
        except urllib.error.HTTPError as error:
            error.close()
            kind = TokenRefused if error.code in (400, 401, 403) else NoToken
            raise kind(f"the token endpoint answered {error.code} {error.reason}") from None
        except OSError as error:
            raise NoToken(f"the token endpoint cannot be reached: {getattr(error, 'reason', error)}") from None
        except (ValueError, KeyError, TypeError):
            raise NoToken("the token endpoint's answer holds no access_token") from None
