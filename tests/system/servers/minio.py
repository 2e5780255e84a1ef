"""A real MinIO on loopback, and just enough of an S3 client to look into it."""

import hashlib
import hmac
import http.client
import json
import os
import shutil
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Optional
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from .loopback import free_port


def find_minio() -> Optional[str]:
    return shutil.which("minio")


class Minio:
    """Runs inside a `with` block, with one bucket. It also answers at <bucket>.localhost."""

    access_key = "berthfs-test-key"
    secret_key = "berthfs-test-secret"
    region = "us-east-1"
    bucket = "volumes"

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.port = 0

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def environment(self, endpoint: Optional[str] = None) -> dict[str, str]:
        """What a client needs to reach this server, directly or through a proxy's endpoint."""
        return {
            "AWS_ENDPOINT_URL": endpoint or self.endpoint,
            "AWS_REGION": self.region,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
        }

    def __enter__(self) -> "Minio":
        self.directory.mkdir(parents=True, exist_ok=True)
        log = self.directory / "minio.log"
        for _ in range(3):  # another process may take the port before MinIO does
            if self._start(log):
                return self
        raise RuntimeError(f"MinIO did not start:\n{log.read_text()}")

    def _start(self, log: Path) -> bool:
        self.port = free_port()
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                ["minio", "server", "--quiet", "--address", f"127.0.0.1:{self.port}",
                 "--certs-dir", self.directory / "certs", self.directory / "data"],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                env={"PATH": os.environ["PATH"], "HOME": str(self.directory),
                     "MINIO_ROOT_USER": self.access_key, "MINIO_ROOT_PASSWORD": self.secret_key,
                     "MINIO_SITE_REGION": self.region, "MINIO_DOMAIN": "localhost",
                     "MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "on"})
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                self.temporary_credentials()  # accounts work later than storage
                self.make_bucket(self.bucket)
                return True
            time.sleep(0.05)
        self.__exit__()
        return False

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()

    def make_bucket(self, name: str) -> None:
        self._call("PUT", f"/{name}")

    def read(self, key: str) -> bytes:
        return self._call("GET", f"/{self.bucket}/{key}")

    def write(self, key: str, body: bytes) -> None:
        self._call("PUT", f"/{self.bucket}/{key}", body=body)

    def delete(self, key: str) -> None:
        self._call("DELETE", f"/{self.bucket}/{key}")

    def objects(self, prefix: str = "") -> dict[str, int]:
        """The size of each object under a prefix, by its whole key."""
        sizes = {}
        query = {"list-type": "2", "prefix": prefix}
        while True:
            page = ElementTree.fromstring(self._call("GET", f"/{self.bucket}", query))
            for item in page.iterfind("{*}Contents"):
                sizes[item.findtext("{*}Key", "")] = int(item.findtext("{*}Size", ""))
            query["continuation-token"] = page.findtext("{*}NextContinuationToken", "")
            if not query["continuation-token"]:
                return sizes

    def temporary_credentials(self, actions: tuple[str, ...] = ("s3:*",)) -> dict[str, str]:
        """AccessKeyId, SecretAccessKey, SessionToken and Expiration, from MinIO's own STS."""
        policy: dict[str, Any] = {"Version": "2012-10-17", "Statement": [
            {"Effect": "Allow", "Action": actions, "Resource": ["arn:aws:s3:::*"]}]}
        form = {"Action": "AssumeRole", "Version": "2011-06-15", "Policy": json.dumps(policy)}
        reply = self._call("POST", "/", body=urlencode(form).encode(), service="sts")
        return {item.tag.rpartition("}")[2]: item.text or ""
                for item in ElementTree.fromstring(reply).iterfind(".//{*}Credentials/*")}

    def _call(self, method: str, path: str, query: Optional[dict[str, str]] = None,
              body: bytes = b"", service: str = "s3") -> bytes:
        path = quote(path)
        search = urlencode(sorted((query or {}).items()), quote_via=quote)
        headers = {"host": f"127.0.0.1:{self.port}",
                   "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
                   "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())}
        headers["authorization"] = self._sign([method, path, search], headers, service)
        if service == "sts":
            headers["content-type"] = "application/x-www-form-urlencoded"
        with closing(http.client.HTTPConnection(headers["host"], timeout=60)) as connection:
            connection.request(method, f"{path}?{search}", body, headers)
            response = connection.getresponse()
            reply = response.read()
        if response.status >= 300:
            raise OSError(f"{method} {path}: {response.status} {reply!r}")
        return reply

    def _sign(self, target: list[str], headers: dict[str, str], service: str) -> str:
        names = ";".join(headers)
        lines = [f"{name}:{value}" for name, value in headers.items()]
        canonical = "\n".join([*target, *lines, "", names, headers["x-amz-content-sha256"]])
        scope = [headers["x-amz-date"][:8], self.region, service, "aws4_request"]
        text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope),
                          hashlib.sha256(canonical.encode()).hexdigest()])
        key = f"AWS4{self.secret_key}".encode()
        for part in [*scope, text]:
            key = hmac.digest(key, part.encode(), "sha256")
        return (f"AWS4-HMAC-SHA256 Credential={self.access_key}/{'/'.join(scope)}, "
                f"SignedHeaders={names}, Signature={key.hex()}")
