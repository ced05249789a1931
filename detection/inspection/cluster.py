"""Run jobs on a Ray cluster."""

import logging
import os
import socket
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, redirect_stdout
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import urlsplit

from stereo.support.errors import InputError, RigsightError
from stereo.support.extras import needs_extra

Key = TypeVar("Key")
Job = TypeVar("Job", bound=Callable[[Any], Any])

RETRIES = 3
_CONNECT_TIMEOUT_S = 5.0
_built: dict[str, Any] = {}


def _run(run_id: str, build: Callable[[], Any], job: Callable[[Any], Any]) -> Any:
    """Runs in a worker, which builds the jobs' shared tool once."""
    if run_id not in _built:
        _built.clear()
        _built[run_id] = build()
    return job(_built[run_id])


def map_on_ray(
    address: str, build: Callable[[], Any], jobs: Mapping[Key, Job], on_loss: Callable[[Job, str], Any]
) -> Iterator[tuple[Key, Any]]:
    """Yield each key with `job(build())`, as they finish. A job whose worker dies is run again on another.

    Args:
        on_loss: Gives the result of a job that fails, or whose workers keep dying.
    """
    _check_reachable(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    with needs_extra("cluster"):
        import ray

        if address.startswith("ray://"):
            import grpc  # noqa: F401  It comes with ray[client], and Ray's own error would not name our extra.

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints news of dead workers among a command's results.
        if not ray.is_initialized():
            try:
                stack.enter_context(ray.init(address, logging_level=logging.ERROR, log_to_driver=False))
            except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise RigsightError(f"Can't join the Ray cluster at {address}: {error}") from error
        task, run_id, todo = ray.remote(max_retries=RETRIES)(_run), uuid.uuid4().hex, iter(jobs)
        running: dict[Any, Key] = {}
        while True:
            room = 2 * int(ray.cluster_resources().get("CPU", 1)) - len(running)
            running |= {task.remote(run_id, build, jobs[key]): key for key in islice(todo, max(room, 0))}
            if not running:
                return
            [done], _ = ray.wait(list(running))
            key = running.pop(done)
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else type(error).__name__
                outcome = on_loss(jobs[key], f"Its Ray task failed: {cause}")
            yield key, outcome


def _check_reachable(address: str) -> None:
    """Ray itself would retry for minutes, and for the address "local" would start a cluster open to the network."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("no port")
    except ValueError:
        raise InputError(f"{address!r} is not a Ray address. Give HOST:PORT, ray://HOST:PORT or auto.") from None
    try:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_S).close()
    except OSError as error:
        raise RigsightError(
            f"No Ray cluster answers at {address}: {error.strerror or error}. Start it, or run without --ray."
        ) from error
