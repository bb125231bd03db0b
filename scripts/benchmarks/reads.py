"""Reads a second, with `wrk -t1 -c32`."""

import getpass
import grp
import json
import os
import re
import statistics
import subprocess
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import states
from .estate import Bucket, Outcrop, start_postgres
from .rig import OUTCROP, TOOLS, Rig, fetch, free_port, wait_until

ROUNDS = 3
SECONDS = 5
# With their types, these make a view of 2 KB.
OUTPUTS = 32
READER = {"payments": {"reads": {"network": ["output_*"]}}}
LOCAL = {"network": {"source": {"local": {"path": "../network.tfstate"}}}}

CYCLE_TOKENS = """
local requests, next = {}, 0
function init()
  for token in io.lines("tokens") do
    requests[#requests + 1] = wrk.format(nil, nil, {Authorization = "Bearer " .. token})
  end
end
function request()
  next = next % #requests + 1
  return requests[next]
end
"""


@dataclass
class Load:
    per_second: float
    median: str
    slowest_percent: str

    def __str__(self) -> str:
        return f"{self.per_second:,.0f}/s, median {self.median}, p99 {self.slowest_percent}"


def wrk(rig: Rig, url: str, token: str, *flags: str) -> Load:
    settings = [
        "-t1",
        "-c32",
        f"-d{SECONDS}s",
        "--latency",
        "-H",
        f"Authorization: Bearer {token}",
    ]
    command = [str(TOOLS / "peers/bin/wrk"), *settings, *flags, url]
    report = subprocess.check_output(command, cwd=rig.folder, text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"requests failed:\n{report}")
    figures = dict(re.findall(r"(50%|99%|Requests/sec:)\s+(\S+)", report))
    return Load(float(figures["Requests/sec:"]), figures["50%"], figures["99%"])


def start_nginx(rig: Rig, body: bytes) -> str:
    port = free_port()
    rig.write("www/view.json", body.decode())
    account = f"{getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name}"
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    temporary = " ".join(f"{kind}_temp_path {rig.folder}/temp;" for kind in kinds)
    rig.write(
        "nginx.conf",
        f"""user {account}; daemon off; worker_processes auto; pid nginx.pid; events {{}}
        http {{ access_log {rig.folder}/access.log; keepalive_requests 100000000; {temporary}
            open_file_cache max=10;
            server {{ listen 127.0.0.1:{port}; root www; }} }}""",
    )
    rig.start(
        TOOLS / "peers/sbin/nginx",
        "-p",
        str(rig.folder),
        "-c",
        "nginx.conf",
        "-e",
        "stderr",
    )
    url = f"http://127.0.0.1:{port}/view.json"
    wait_until("nginx is up", lambda: fetch(url) == body)
    return url


def start_vault(rig: Rig, body: bytes) -> str:
    address = f"127.0.0.1:{free_port()}"
    audit = {
        "type": "file",
        "options": {"file_path": str(rig.folder / "vault-audit.log")},
    }
    flags = ["-dev", "-dev-root-token-id=root", f"-dev-listen-address={address}"]
    rig.start(TOOLS / "peers/bin/vault", "server", *flags)
    url = f"http://{address}/v1/secret/data/view"
    wait_until(
        "Vault is up",
        lambda: fetch(url, "root", "POST", {"data": json.loads(body)}),
        0.5,
    )
    fetch(f"http://{address}/v1/sys/audit/file", "root", "PUT", audit)
    return url


def beside_peers(rig: Rig) -> None:
    rig.write("network.tfstate", states.render(states.identifiers(OUTPUTS)))
    outcrop = Outcrop(rig, LOCAL, READER)
    outcrop.start()
    url, token = (
        f"{outcrop.url}/v1/producers/network/outputs",
        outcrop.token("payments"),
    )
    body = fetch(url, token)
    print(f"view of {len(body)} bytes, token of {len(token)}")
    rig.write("cycle.lua", CYCLE_TOKENS)
    rig.write(
        "tokens", "\n".join(outcrop.token("payments", serial) for serial in range(2000))
    )
    contenders = {
        "nginx": (start_nginx(rig, body), token),
        "Outcrop": (url, token),
        "Outcrop, 2,000 tokens": (url, token, "-s", "cycle.lua"),
        "Vault": (start_vault(rig, body), "root"),
    }
    # In turns, so that a slow spell of the machine falls on all of them.
    rounds = [
        {name: wrk(rig, *target).per_second for name, target in contenders.items()}
        for _ in range(ROUNDS)
    ]
    ours = statistics.median(rates["Outcrop"] for rates in rounds)
    for name in contenders:
        lowest, median, highest = sorted(rates[name] for rates in rounds)
        spread = f"{lowest:,.0f} to {highest:,.0f}"
        print(
            f"{name}: {median:,.0f}/s ({spread}); Outcrop is {ours / median:.2f} times that"
        )
    rig.write(
        "tokens",
        "\n".join(outcrop.token("payments", serial) for serial in range(30_000)),
    )
    print(
        f"Outcrop, more tokens than it caches: {wrk(rig, url, token, '-s', 'cycle.lua')}"
    )


def strict(rig: Rig) -> None:
    bucket = Bucket(rig)
    bucket.put("network", states.render(states.identifiers(OUTPUTS)))
    outcrop = Outcrop(rig, {"network": bucket.producer("network")}, READER)
    outcrop.start()
    url, token = f"{outcrop.url}/v1/producers/network/state", outcrop.token("payments")
    print(f"/state over S3, 32 clients: {wrk(rig, url, token)}")
    print(f"/state over S3, 1 client: {wrk(rig, url, token, '-c1')}")


def on_postgres(rig: Rig) -> None:
    rig.write("network.tfstate", states.render(states.identifiers(OUTPUTS)))
    outcrop = Outcrop(rig, LOCAL, READER)
    outcrop.start("--database", start_postgres(rig))
    url, token = f"{outcrop.url}/v1/producers/network", outcrop.token("payments")
    session = json.loads(fetch(f"{outcrop.url}/v1/sessions", token, "POST"))["token"]
    print(f"with a JWT: {wrk(rig, f'{url}/outputs', token)}")
    print(f"with a session: {wrk(rig, f'{url}/outputs', session)}")
    print(f"/state, 32 clients: {wrk(rig, f'{url}/state', token)}")
    print(f"/state, 1 client: {wrk(rig, f'{url}/state', token, '-c1')}")


def distant(rig: Rig) -> None:
    """Each consumer's first strict read, with a store that takes 50 ms to answer."""
    delay, state = 0.05, states.render(states.identifiers(OUTPUTS)).encode()

    class Store(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1

        def do_GET(self) -> None:
            time.sleep(delay)
            status, body = 200, state
            if ".tflock" in self.path:
                status, body = 404, b"<Error><Code>NoSuchKey</Code></Error>"
            elif self.headers["If-None-Match"]:
                status, body = 304, b""
            self.send_response_only(status)
            self.send_header("ETag", '"1"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_HEAD = do_GET

    store = ThreadingHTTPServer(("127.0.0.1", 0), Store)
    threading.Thread(target=store.serve_forever, daemon=True).start()
    s3 = {
        "bucket": "states",
        "key": "network",
        "use_path_style": True,
        "endpoints": {"s3": f"http://127.0.0.1:{store.server_port}"},
    }
    readers = {f"reader-{index}": READER["payments"] for index in range(40)}
    outcrop = Outcrop(rig, {"network": {"source": {"s3": s3}}}, readers)
    outcrop.start()
    times = []
    for token in map(outcrop.token, readers):
        began = time.perf_counter()
        fetch(f"{outcrop.url}/v1/producers/network/state", token)
        times.append((time.perf_counter() - began) / delay)
    print(f"a first strict read: {statistics.median(times):.2f} round trips")


def over_tls(rig: Rig) -> None:
    rig.write("network.tfstate", states.render(states.identifiers(OUTPUTS)))
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=bench -keyout key.pem -out cert.pem"
    subprocess.run(
        ["openssl", *make.split()], cwd=rig.folder, check=True, capture_output=True
    )
    outcrop = Outcrop(rig, LOCAL, READER)
    listen = outcrop.url.removeprefix("http://")
    flags = "--policies policies --audit-log audit.log --tls-cert cert.pem --tls-key key.pem"
    rig.start(OUTCROP, "serve", "--listen", listen, *flags.split())
    time.sleep(2)
    url = f"https://{listen}/v1/producers/network/outputs"
    print(f"over TLS: {wrk(rig, url, outcrop.token('payments'))}")


def while_parsing(rig: Rig) -> None:
    rig.write("network.tfstate", states.render(states.identifiers(OUTPUTS)))
    text, names = states.large(), ["large-1", "large-2"]
    paths = [rig.write(name, text) for name in names]
    large = {name: {"source": {"local": {"path": f"../{name}"}}} for name in names}
    outcrop = Outcrop(rig, LOCAL | large, READER)
    outcrop.start()
    url, token = (
        f"{outcrop.url}/v1/producers/network/outputs",
        outcrop.token("payments"),
    )
    operator, done, parses = outcrop.token("platform"), threading.Event(), list[str]()

    def refresh(name: str) -> None:
        fetch(f"{outcrop.url}/v1/producers/{name}/refresh", operator, "POST")

    def keep_parsing(index: int) -> None:
        while not done.is_set():
            paths[index].touch()
            refresh(names[index])
            parses.append(names[index])

    for name in names:
        refresh(name)
    # A consumer's first read of a release waits until it is recorded in the database.
    fetch(url, token)
    print(f"at rest: {wrk(rig, url, token)}")
    threads = [
        threading.Thread(target=keep_parsing, args=[index]) for index in range(2)
    ]
    for thread in threads:
        thread.start()
    load = wrk(rig, url, token)
    done.set()
    for thread in threads:
        thread.join()
    print(f"during {len(parses)} parses of 100 MB, two at a time: {load}")
