"""What one party's load costs the others."""

import time
from typing import Any

from . import states
from .estate import Outcrop, webhook
from .rig import Rig, fetch, free_port, peak_memory, percentile, wait_until


def local(name: str) -> dict[str, Any]:
    return {"source": {"local": {"path": f"../states/{name}"}}}


def bulky(megabytes: int, seed: int) -> dict[str, str]:
    """Outputs of 100 KB each, made of identifiers."""
    return {
        f"bulk_{index}": " ".join(
            f"subnet-{seed:04x}{index:04x}{item:09x}" for item in range(4000)
        )
        for index in range(megabytes * 10)
    }


def large_outputs(rig: Rig) -> None:
    names = [f"stack-{index}" for index in range(32)]
    for index, name in enumerate(names):
        rig.write(f"states/{name}", states.render(bulky(13, index)))
    outcrop = Outcrop(rig, {name: local(name) for name in names}, {})
    began, process = time.perf_counter(), outcrop.start()
    wait_until(
        "every state is read",
        lambda: b'producers{state="ok"} 32\n' in fetch(f"{outcrop.url}/metrics"),
        0.2,
    )
    took, peak, held = time.perf_counter() - began, peak_memory(process), 32 * 13e6
    print(f"32 states with 13 MB of outputs each: read in {took:.0f} s")
    print(f"  peak {peak:.0f} MiB, {peak * 2**20 / held:.1f} times the outputs")


def long_history(rig: Rig) -> None:
    outcrop = Outcrop(rig, {"big": local("big")}, {"app": {"reads": {"big": ["*"]}}})
    outcrop.start()
    route = f"{outcrop.url}/v1/producers/big"
    for serial in range(1, 51):
        rig.write("states/big", states.render(bulky(9, serial), serial))
        fetch(f"{route}/refresh", outcrop.token("platform"), "POST")
    token, times = outcrop.token("app"), []
    for _ in range(5):
        began = time.perf_counter()
        size = len(fetch(f"{route}/releases?max_age=60", token))
        times.append(time.perf_counter() - began)
    median = percentile(times, 0.5) * 1000
    print(f"listing 50 releases of 9 MB each: {median:.0f} ms for {size:,} bytes")


def first_reads(rig: Rig) -> None:
    """A read that nobody has made before is recorded first, so it needs the database."""
    reads = {"reads": {"network": ["vpc_id"]}}
    consumers = {
        f"app-{index}": reads | {"triggers": [webhook(free_port())]}
        for index in range(2000)
    }
    rig.write("states/network", states.render({"vpc_id": "vpc-1"}))
    outcrop = Outcrop(rig, {"network": local("network")}, consumers)
    tokens = [outcrop.token(f"app-{index}") for index in range(200)]
    outcrop.start()
    route, times = f"{outcrop.url}/v1/producers/network", []
    for serial in [1, 2]:
        rig.write("states/network", states.render({"vpc_id": f"vpc-{serial}"}, serial))
        fetch(f"{route}/refresh", outcrop.token("platform"), "POST")
    for token in tokens:
        began = time.perf_counter()
        fetch(f"{route}/state", token)
        times.append((time.perf_counter() - began) * 1000)
    print(f"first reads while 2,000 triggers fire: {percentile(times, 0.5):.0f} ms")
    print(f"  at the median, and {max(times):.0f} ms at most")
