"""A temporary folder, and the programs that one benchmark starts in it."""

import contextlib
import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOOLS = Path(os.environ["OUTCROP_TOOLS"])
OUTCROP = Path(os.environ["OUTCROP_BINARY"])
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# Each is given out once, and lies below the ports that outgoing connections take.
PORTS = iter(range(20_000, 32_000))

Process = subprocess.Popen[bytes]


@dataclass
class Rig:
    folder: Path
    running: contextlib.ExitStack

    def environment(self, extra: dict[str, str]) -> dict[str, str]:
        """None of the developer's settings or credentials."""
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "AWS_ACCESS_KEY_ID": "bench",
            "AWS_SECRET_ACCESS_KEY": "bench",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "CHECKPOINT_DISABLE": "1",
        } | extra

    def write(self, name: str, text: str) -> Path:
        path, draft = self.folder / name, self.folder / "draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text)
        return draft.rename(path)

    def start(self, program: Path, *arguments: str, **variables: str) -> Process:
        """Runs a server until the benchmark ends."""
        with open(self.folder / f"{program.name}.log", "ab") as log:
            process = subprocess.Popen(
                [program, *arguments],
                cwd=self.folder,
                env=self.environment(variables),
                stdout=log,
                stderr=log,
            )
        self.running.callback(stop, process)
        return process

    def timed(
        self, program: Path, *arguments: str, **variables: str
    ) -> tuple[float, float]:
        """The seconds that a command takes, and its peak memory in MiB."""
        began = time.perf_counter()
        process = subprocess.Popen(
            [program, *arguments],
            cwd=self.folder,
            env=self.environment(variables),
            stdout=subprocess.DEVNULL,
        )
        # A child's `ru_maxrss` starts at its parent's, so the peak is sampled from /proc instead.
        peak = 0.0
        while process.poll() is None:
            peak = max(peak, peak_memory(process))
            time.sleep(0.002)
        if process.returncode != 0:
            raise RuntimeError(f"{program.name} {arguments} failed")
        return time.perf_counter() - began, peak


def stop(process: Process) -> None:
    process.terminate()
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def proc_field(process: Process, file: str, field: str) -> int:
    lines = Path(f"/proc/{process.pid}/{file}").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def peak_memory(process: Process) -> float:
    return proc_field(process, "status", "VmHWM") / 1024


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def free_port() -> int:
    for port in PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("no port is free")


def fetch(url: str, token: str = "", method: str = "GET", body: Any = None) -> bytes:
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    headers["Content-Type"] = "application/json"
    with LOOPBACK.open(
        urllib.request.Request(url, data, headers, method=method)
    ) as response:
        return bytes(response.read())


def wait_until(
    what: str, holds: Callable[[], object], pause: float = 0.02, patience: float = 120
) -> None:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if holds():
                return
        time.sleep(pause)
    raise TimeoutError(f"gave up waiting until {what}")


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]
