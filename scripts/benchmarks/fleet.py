"""Discovered producers, on three replicas that share one PostgreSQL."""

import contextlib
import time

from . import states
from .estate import Outcrop, start_postgres
from .rig import (
    OUTCROP,
    Rig,
    cpu_seconds,
    fetch,
    free_port,
    peak_memory,
    stop,
    wait_until,
)

REPLICAS = 3
OUTPUTS = 10
# Two poll intervals.
IDLE_SECONDS = 60


def growth(rig: Rig) -> None:
    for size in [10_000, 100_000]:
        with contextlib.ExitStack() as running:
            measure(Rig(rig.folder / str(size), running), size)


def measure(rig: Rig, size: int) -> None:
    rig.folder.mkdir()
    for index in range(size):
        text = states.render(states.identifiers(OUTPUTS, index))
        rig.write(f"states/stack-{index}.tfstate", text)
    source = {"local": {"path": "../states/{stack}.tfstate"}}
    consumers = {
        f"team-{index}": {
            "reads": {f"stack-{index * 50 + step}": ["output_*"] for step in range(10)}
        }
        for index in range(size // 50)
    }
    outcrop = Outcrop(rig, {"{stack}": {"source": source}}, consumers)
    flags = ["--database", start_postgres(rig)]
    urls = [f"http://127.0.0.1:{free_port()}" for _ in range(REPLICAS)]
    # A file that has only just been written is read again, in case it is still changing.
    time.sleep(3)

    def wait_for(url: str) -> None:
        line = f'producers{{state="ok"}} {size}\n'.encode()
        wait_until("all are checked", lambda: line in fetch(f"{url}/metrics"), 1, 1800)

    print(f"{size:,} producers of {OUTPUTS} outputs, {len(consumers):,} consumers")
    began = time.perf_counter()
    replicas = [outcrop.launch(url, *flags) for url in urls]
    for url in urls:
        wait_for(url)
    print(f"  first reading of all: {time.perf_counter() - began:.0f} s", flush=True)

    time.sleep(5)
    cpu = sum(map(cpu_seconds, replicas))
    time.sleep(IDLE_SECONDS)
    idle = (sum(map(cpu_seconds, replicas)) - cpu) / IDLE_SECONDS / REPLICAS
    peak = max(map(peak_memory, replicas))
    print(f"  a replica: {idle:.1%} of a core when idle, {peak:.0f} MiB at most")

    stop(replicas[0])
    began = time.perf_counter()
    restarted = outcrop.launch(urls[0], *flags)
    view, token = f"{urls[0]}/v1/producers/stack-7/outputs", outcrop.token("team-0")
    wait_until("it answers a read", lambda: fetch(view, token), 0.1)
    answered = time.perf_counter() - began
    wait_for(urls[0])
    print(
        f"  one restarted: answers in {answered:.1f} s, has checked all in "
        f"{time.perf_counter() - began:.0f} s, {peak_memory(restarted):.0f} MiB at most"
    )
    log = (rig.folder / f"{OUTCROP.name}.log").read_text()
    print(f"  seats lost: {log.count('out of touch with the database')}", flush=True)
