"""From a state being written to its webhook arriving."""

import http.server
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import boto3  # type: ignore[import-untyped]

from . import states
from .estate import Bucket, Outcrop, s3_backend, webhook
from .rig import TOOLS, Rig, fetch, free_port, percentile, wait_until

CHANGES = 300
# Each producer changes a few times only, so that no trigger is paused as runaway.
PRODUCERS = 60


def start_receiver(rig: Rig) -> tuple[int, queue.Queue[float]]:
    arrivals = queue.Queue[float]()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            arrivals.put(time.perf_counter())
            self.send_response_only(204)
            self.end_headers()

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rig.running.callback(server.shutdown)
    return server.server_port, arrivals


def by_refresh(rig: Rig) -> None:
    bucket = Bucket(rig)
    measure(rig, "with refresh", bucket.put, bucket.producer)


def by_event(rig: Rig) -> None:
    """moto is the bucket and its queue."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    rig.start(TOOLS / "python/bin/moto_server", "-H", "127.0.0.1", "-p", str(port))
    wait_until("moto is up", lambda: fetch(url), 0.2)
    aws = boto3.Session("bench", "bench", region_name="us-east-1")
    s3, sqs = aws.client("s3", endpoint_url=url), aws.client("sqs", endpoint_url=url)
    queue_url = sqs.create_queue(QueueName="states")["QueueUrl"]
    notification = {
        "QueueArn": "arn:aws:sqs:us-east-1:123456789012:states",
        "Events": ["s3:ObjectCreated:*"],
    }
    s3.create_bucket(Bucket="states")
    s3.put_bucket_notification_configuration(
        Bucket="states",
        NotificationConfiguration={"QueueConfigurations": [notification]},
    )
    measure(
        rig,
        "by S3 event",
        lambda key, text: s3.put_object(Bucket="states", Key=key, Body=text),
        lambda key: {"source": {"s3": s3_backend(url, key)}},
        {"states": {"sqs": {"queue_url": queue_url, "endpoints": {"sqs": url}}}},
    )


def measure(
    rig: Rig,
    how: str,
    put: Callable[[str, str], object],
    producer: Callable[[str], dict[str, Any]],
    events: dict[str, Any] | None = None,
) -> None:
    port, arrivals = start_receiver(rig)
    names = [f"stack-{index}" for index in range(PRODUCERS)]
    values = states.identifiers(50)
    for name in names:
        put(name, states.render(values))
    consumers = {
        name: {"reads": {name: ["*"]}, "triggers": [webhook(port)]} for name in names
    }
    producers = {name: producer(name) for name in names}
    outcrop = Outcrop(rig, producers, consumers, events=events or {})
    # So that no poll finds a change first.
    outcrop.start("--poll-interval", "1h")
    operator, delays = outcrop.token("platform"), []

    def refresh(name: str) -> None:
        fetch(f"{outcrop.url}/v1/producers/{name}/refresh", operator, "POST")

    for name in names:
        refresh(name)
    for serial in range(2, CHANGES + 2):
        name = names[serial % PRODUCERS]
        put(name, states.render(values | {"output_0": f"vpc-{serial}"}, serial))
        written = time.perf_counter()
        if not events:
            refresh(name)
        delays.append((arrivals.get(timeout=30) - written) * 1000)
    median, slowest = percentile(delays, 0.5), percentile(delays, 0.99)
    print(f"{CHANGES} changes {how}: median {median:.0f} ms, p99 {slowest:.0f} ms")
