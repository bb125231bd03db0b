"""How time and memory grow with the estate."""

import json
import statistics
import time

from . import states
from .estate import Outcrop, webhook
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

# Longer than any jittered poll interval.
IDLE_SECONDS = 40


def growth(rig: Rig) -> None:
    for size in [1000, 10_000]:
        measure(Rig(rig.folder / str(size), rig.running), size)


def measure(rig: Rig, size: int) -> None:
    names = [f"stack-{index}" for index in range(size)]
    rig.folder.mkdir()
    for index, name in enumerate(names):
        rig.write(f"states/{name}", states.render(states.identifiers(50, index)))
    producers = {
        name: {"source": {"local": {"path": f"../states/{name}"}}} for name in names
    }
    consumers = {
        f"team-{index}": {
            "reads": {
                names[(index * 5 + step) % size]: ["output_1*"] for step in range(10)
            },
            "triggers": [webhook(free_port())],
        }
        for index in range(size // 5)
    }
    outcrop = Outcrop(rig, producers, consumers)
    # A file that has only just been written is read again, in case it is still changing.
    time.sleep(3)

    def all_checked() -> bool:
        return f'producers{{state="ok"}} {size}\n'.encode() in fetch(
            f"{outcrop.url}/metrics"
        )

    began = time.perf_counter()
    process = outcrop.start()
    wait_until("every state is read", all_checked, 0.1)
    first, first_peak = time.perf_counter() - began, peak_memory(process)
    stop(process)

    began = time.perf_counter()
    process = outcrop.start()
    ready = time.perf_counter() - began
    wait_until("every state is checked", all_checked, 0.1)
    checked = time.perf_counter() - began

    def written() -> list[int]:
        return [
            path.stat().st_mtime_ns for path in sorted(rig.folder.glob("outcrop.db*"))
        ]

    time.sleep(2)
    files, cpu = written(), cpu_seconds(process)
    time.sleep(IDLE_SECONDS)
    idle = (cpu_seconds(process) - cpu) / IDLE_SECONDS
    print(f"{size:,} producers of 50 outputs, {len(consumers):,} consumers")
    print(f"  first reading of all: {first:.1f} s, {first_peak:.0f} MiB")
    print(f"  restart: ready in {ready:.2f} s, all checked in {checked:.1f} s")
    print(
        f"  idle: {idle:.1%} of a core, {peak_memory(process):.0f} MiB at most, ",
        end="",
    )
    print("no writes" if written() == files else "THE DATABASE WAS WRITTEN")
    stop(process)


def templates(rig: Rig) -> None:
    """One entry that stands for 10,000 consumers, each with a mirror and a trigger."""
    source = {"s3": {"bucket": "states-{env}", "key": "{stack}/terraform.tfstate"}}
    environments = [f"env{index}" for index in range(10)]
    consumer = {
        "for_each": {"env": environments, "app": [f"app{n}" for n in range(1000)]},
        "identities": [
            {"issuer": "ci", "claims": {"repository": "acme/{app}", "env": "{env}"}}
        ],
        "reads": {"{env}-network": ["vpc_id"], "{env}-{app}-*": ["endpoint"]},
        "produces": ["{env}-{app}"],
        "mirrors": [{"ssm": {"prefix": "/{env}/{app}"}}],
        "triggers": [webhook(free_port())],
    }
    policy = {
        "issuers": {"ci": {"url": "https://ci.test", "audience": "outcrop"}},
        "producers": {
            "{env}-{stack}": {"for_each": {"env": environments}, "source": source}
        },
        "consumers": {"{env}-{app}": consumer},
    }
    rig.write("policies/policy.yaml", json.dumps(policy))
    runs = [rig.timed(OUTCROP, "policy", "check", "policies") for _ in range(5)]
    seconds, peak = (statistics.median(figures) for figures in zip(*runs))
    print(f"loading 10,000 expanded consumers: {seconds:.2f} s, {peak:.0f} MiB")
