"""A stand-in for STS and for a container's credentials endpoint.

It hands out MinIO's own temporary credentials, so the store really checks what a client does with
them.
"""

import json
from datetime import datetime, timedelta, timezone
from urllib.parse import parse_qsl

from .loopback import LoopbackServer, Reply, Request
from .minio import Minio


class Issuer(LoopbackServer):
    """A POST is STS's AssumeRoleWithWebIdentity, and a GET is the container's endpoint."""

    role = "arn:aws:iam::123456789012:role/volumes"

    def __init__(self, minio: Minio) -> None:
        super().__init__()
        self.minio = minio
        self.accepted = "identity+token/A="
        self.life = 3600.0  # seconds that the replies claim
        self.outage = False
        self.presented: list[str] = []
        self.issued: list[dict[str, str]] = []

    def answer(self, request: Request) -> Reply:
        form = dict(parse_qsl(request.body.decode()))
        token = form.get("WebIdentityToken", request.headers.get("authorization", ""))
        self.presented.append(token)
        if self.outage:
            return Reply(503)
        return self._sts(form, token) if request.method == "POST" else self._container(token)

    def _issue(self) -> dict[str, str]:
        end = datetime.now(timezone.utc) + timedelta(seconds=self.life)
        self.issued.append(self.minio.temporary_credentials() | {"Expiration": end.isoformat()})
        return self.issued[-1]

    def _sts(self, form: dict[str, str], token: str) -> Reply:
        action = "AssumeRoleWithWebIdentity"
        wanted = {"Action": action, "Version": "2011-06-15", "RoleArn": self.role}
        if not wanted.items() <= form.items() or not form.get("RoleSessionName"):
            return self._sts_error(403, "AccessDenied", "Not authorized to assume the role")
        if token != self.accepted:
            return self._sts_error(400, "ExpiredTokenException", f"The token {token} has expired")
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in self._issue().items())
        return Reply(200, (f'<{action}Response xmlns="https://sts.amazonaws.com/doc/2011-06-15/">'
                           f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
                           f"</{action}Response>").encode())

    def _sts_error(self, status: int, code: str, message: str) -> Reply:
        return Reply(status, (f"<ErrorResponse><Error><Code>{code}</Code><Message>{message}"
                              "</Message></Error></ErrorResponse>").encode())

    def _container(self, token: str) -> Reply:
        if token != self.accepted:
            return Reply(401, b'{"message": "unknown token"}')
        fields = {name.removeprefix("Session"): value for name, value in self._issue().items()}
        return Reply(200, json.dumps(fields).encode())
