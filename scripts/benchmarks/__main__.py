"""Runs the named benchmarks, or all of them, and prints a line for each figure."""

import argparse
import contextlib
import tempfile
from pathlib import Path

from . import delivery, fleet, large, pressure, reads, rollout, scale
from .rig import Rig

BENCHMARKS = {
    "reads": reads.beside_peers,
    "strict": reads.strict,
    "distant": reads.distant,
    "tls": reads.over_tls,
    "postgres": reads.on_postgres,
    "busy": reads.while_parsing,
    "inspect": large.inspect,
    "plan": large.plan,
    "delivery": delivery.by_refresh,
    "events": delivery.by_event,
    "scale": scale.growth,
    "fleet": fleet.growth,
    "policy": scale.templates,
    "rollout": rollout.progress,
    "memory": pressure.large_outputs,
    "history": pressure.long_history,
    "fanout": pressure.first_reads,
}

parser = argparse.ArgumentParser(prog="scripts/bench")
parser.add_argument("names", nargs="*", metavar="|".join(BENCHMARKS))
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
for name in names:
    print(f"\n== {name}", flush=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        BENCHMARKS[name](Rig(Path(folder), running))
