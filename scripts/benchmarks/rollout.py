"""How long it takes to answer for a rollout through a large estate."""

import json
import statistics
import time
from typing import Any

from .estate import Outcrop
from .rig import Rig, fetch, wait_until

LEVELS, WIDTH = 10, 200


def state(serial: int, value: str, inputs: dict[str, str]) -> str:
    def record(producer: str, seen: str) -> dict[str, Any]:
        address = f"https://outcrop.test/v1/producers/{producer}/state"
        attributes = {
            "backend": "http",
            "config": {"value": {"address": address}},
            "outputs": {"value": {"id": seen}},
        }
        return {
            "mode": "data",
            "type": "terraform_remote_state",
            "name": producer,
            "instances": [{"attributes": attributes}],
        }

    return json.dumps(
        {
            "version": 4,
            "lineage": "one",
            "serial": serial,
            "outputs": {"id": {"value": value, "type": "string"}},
            "resources": [record(*each) for each in inputs.items()],
        }
    )


def progress(rig: Rig) -> None:
    """Each stack reads two of the level above. Half of the levels have applied."""
    reads: dict[str, list[str]] = {"network": []}
    for level in range(LEVELS):
        for index in range(WIDTH):
            above = [f"s{level - 1}-{(index + step) % WIDTH}" for step in range(2)]
            reads[f"s{level}-{index}"] = above if level else ["network"]

    def write(names: list[str], serial: int) -> None:
        for name in names:
            inputs = dict.fromkeys(reads[name], str(serial))
            rig.write(f"states/{name}", state(serial, str(serial), inputs))

    write(list(reads), 1)
    outcrop = Outcrop(
        rig,
        {name: {"source": {"local": {"path": f"../states/{name}"}}} for name in reads},
        {
            name: {"reads": dict.fromkeys(above, "id"), "produces": name}
            for name, above in reads.items()
            if above
        },
    )
    outcrop.start()
    url, token = (
        f"{outcrop.url}/v1/producers/network/rollout",
        outcrop.token("platform"),
    )

    def settled() -> int:
        stacks = json.loads(fetch(url, token))["stacks"]
        return sum(stack["settled"] for stack in stacks)

    wait_until("every stack has settled", lambda: settled() == LEVELS * WIDTH, 1)
    half = LEVELS * WIDTH // 2
    write(list(reads)[: half + 1], 2)
    wait_until("half have applied the change", lambda: settled() == half, 1)
    times = []
    for _ in range(20):
        began = time.perf_counter()
        fetch(url, token)
        times.append((time.perf_counter() - began) * 1000)
    print(f"{LEVELS * WIDTH:,} consumers, {LEVELS} levels deep: ", end="")
    print(f"{statistics.median(times):.0f} ms, at most {max(times):.0f} ms")
