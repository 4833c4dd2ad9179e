"""How a browser gets in without ever seeing the token: a one-time code, exchanged for a credential of its own."""

import hmac
import secrets
import time

CODE_SECONDS = 300
CREDENTIAL_DAYS = 30


class SignIn:
    """Credentials are signed with the token, so they outlive the daemon and all end when the token is replaced."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()
        self._codes: dict[str, float] = {}

    def new_code(self) -> str:
        now = time.time()
        self._codes = {code: until for code, until in self._codes.items() if until > now}
        self._codes[code := secrets.token_urlsafe(24)] = now + CODE_SECONDS
        return code

    def exchange(self, code: str) -> str | None:
        """The token itself also serves as a code, for a browser that no link can be opened in."""
        if self._codes.pop(code, 0) < time.time() and not hmac.compare_digest(code.encode(), self._token):
            return None
        return self._signed(str(int(time.time()) + CREDENTIAL_DAYS * 86_400))

    def admits(self, offered: str) -> bool:
        if hmac.compare_digest(offered.encode(), self._token):
            return True
        until = offered.removeprefix("browser-").partition("-")[0]
        return hmac.compare_digest(offered.encode(), self._signed(until).encode()) and int(until) > time.time()

    def _signed(self, until: str) -> str:
        claim = f"browser-{until}"
        return f"{claim}-{hmac.new(self._token, claim.encode(), 'sha256').hexdigest()}"
