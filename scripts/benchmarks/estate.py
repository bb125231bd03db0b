"""Outcrop with a policy and an issuer, a fast S3 server for its states, and a database."""

import base64
import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from .rig import OUTCROP, TOOLS, Process, Rig, fetch, free_port, wait_until

ISSUER = "https://ci.test"
WEBHOOK_SECRET = (
    "whsec_" + base64.b64encode(b"only for the benchmarks' webhooks").decode()
)


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def identities(subject: str) -> list[dict[str, Any]]:
    return [{"issuer": "ci", "claims": {"sub": subject}}]


def webhook(port: int) -> dict[str, Any]:
    return {"webhook": {"url": f"http://127.0.0.1:{port}/", "secret": {"env": "HOOK"}}}


def s3_backend(url: str, key: str) -> dict[str, Any]:
    place = {"bucket": "states", "key": key, "region": "us-east-1"}
    return place | {"use_path_style": True, "endpoints": {"s3": url}}


class Outcrop:
    def __init__(
        self,
        rig: Rig,
        producers: dict[str, Any],
        consumers: dict[str, Any],
        **other_sections: Any,
    ) -> None:
        self.rig = rig
        self.key = rsa.generate_private_key(65537, 2048)
        modulus = base64url(self.key.public_key().public_numbers().n.to_bytes(256))
        key = {"kty": "RSA", "kid": "1", "alg": "RS256", "n": modulus, "e": "AQAB"}
        rig.write("jwks.json", json.dumps({"keys": [key]}))
        policy = {
            "issuers": {
                "ci": {
                    "url": ISSUER,
                    "audience": "outcrop",
                    "jwks_file": "../jwks.json",
                    "session_lifetime": "1h",
                }
            },
            "producers": producers,
            "consumers": {
                name: entry | {"identities": identities(name)}
                for name, entry in consumers.items()
            },
            "operators": {"platform": {"identities": identities("platform")}},
        }
        rig.write("policies/policy.yaml", json.dumps(policy | other_sections))
        self.url = f"http://127.0.0.1:{free_port()}"

    def start(self, *flags: str) -> Process:
        process = self.launch(self.url, *flags)
        wait_until("Outcrop is ready", lambda: fetch(f"{self.url}/readyz"))
        return process

    def launch(self, url: str, *flags: str) -> Process:
        listen = url.removeprefix("http://")
        settings = f"--policies policies --listen {listen} --audit-log audit.log"
        return self.rig.start(
            OUTCROP, "serve", *settings.split(), *flags, HOOK=WEBHOOK_SECRET
        )

    def token(self, subject: str, serial: int = 0) -> str:
        """About 1 KB, as a CI service's is."""
        claims = {
            "iss": ISSUER,
            "aud": "outcrop",
            "sub": subject,
            "exp": int(time.time()) + 7200,
        }
        claims |= {"jti": serial} | {f"claim_{index}": "x" * 24 for index in range(10)}
        parts = [{"alg": "RS256", "kid": "1"}, claims]
        signed = ".".join(base64url(json.dumps(part).encode()) for part in parts)
        signature = self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return f"{signed}.{base64url(signature)}"


class Bucket:
    """SeaweedFS, with no authentication."""

    def __init__(self, rig: Rig) -> None:
        ports = {part: free_port() for part in ["master", "volume", "filer", "s3"]}
        flags = [f"-{part}.port={port}" for part, port in ports.items()]
        flags += [f"-{part}.port.grpc={free_port()}" for part in ports]
        flags += [
            "-s3",
            "-s3.iam=false",
            "-s3.port.iceberg=0",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
        ]
        flags += [
            f"-dir={rig.folder}",
            "-master.volumeSizeLimitMB=512",
            "-volume.max=20",
        ]
        # With credentials in its environment, it would demand signatures.
        unset = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
        rig.start(TOOLS / "peers/bin/weed", "server", *flags, **unset)
        self.url = f"http://127.0.0.1:{ports['s3']}"
        wait_until(
            "SeaweedFS is up",
            lambda: fetch(f"{self.url}/states", method="PUT") == b"",
            0.5,
        )
        wait_until("SeaweedFS takes writes", lambda: self.put("probe", "x" * 4096), 0.5)

    def put(self, key: str, text: str) -> bool:
        return (
            fetch(f"{self.url}/states/{key}", method="PUT", body=text.encode()) == b""
        )

    def backend(self, key: str) -> dict[str, Any]:
        return s3_backend(self.url, key)

    def producer(self, key: str) -> dict[str, Any]:
        return {"source": {"s3": self.backend(key)}}


def start_postgres(rig: Rig) -> str:
    """With its default settings. Gives its URL."""
    programs, data, port = TOOLS / "programs/bin", rig.folder / "postgres", free_port()
    # It refuses to run as root.
    as_nobody = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]
    prefix = as_nobody if os.geteuid() == 0 else []
    create = [programs / "initdb", "--username=postgres", "--auth=trust", data]
    subprocess.run([*prefix, *map(str, create)], check=True, capture_output=True)
    serve = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-k", "", "-p", port]
    program, *arguments = [*prefix, *map(str, serve)]
    rig.start(Path(program), *arguments)
    probe = [str(programs / "pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
    wait_until("PostgreSQL is up", lambda: subprocess.call(probe) == 0, 0.2)
    return f"postgres://postgres@127.0.0.1:{port}/postgres?sslmode=disable"
