"""Prometheus metrics and the health check, served from a thread."""

import socket
import threading
import time
from collections.abc import Iterable
from typing import Any, get_args
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from portfolio.daemon.observer import Observer
from portfolio.scheduler.model import Execution
from portfolio.scheduler.snapshots import Load
from portfolio.settings import ConfigError
from portfolio.storage.job import Job
from portfolio_protocol.answers import STATUSES_WORST_FIRST
from portfolio_protocol.kinds import Kind
from portfolio_protocol.reports import Outcome

BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600, 10_800, 86_400)
STATUSES = ("sampled", *STATUSES_WORST_FIRST)

STALLED_SECONDS = 10.0

_GAUGES = {
    "queue_depth": "Races queued for a worker",
    "jobs_running": "Races assigned to a worker",
    "cores_busy": "Cores allocated to jobs",
    "cores": "Cores of all workers",
    "workers": "Registered workers",
    "cores_wanted": "Core demand of running and queued races",
}


class Metrics(Observer):
    def __init__(self, host: str, port: int, queue_limit: int) -> None:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        metric_options: dict[str, Any] = {"namespace": "portfolio", "registry": registry}
        self._jobs = Counter("jobs", "Finished jobs", ["kind", "status"], **metric_options)
        self._duration = Histogram(
            "job_duration_seconds",
            "Latency from request to result",
            ["kind"],
            buckets=BUCKETS,
            **metric_options,
        )
        self._queue_wait = Histogram(
            "queue_wait_seconds", "Latency from request to dispatch", buckets=BUCKETS, **metric_options
        )
        self._attempts = Counter("attempts", "Engines' attempts", ["engine", "outcome"], **metric_options)
        self._cpu_seconds = Counter(
            "engine_cpu_seconds", "CPU time of attempts", ["engine"], **metric_options
        )
        self._cache_hits = Counter("cache_hits", "Jobs served from the cache", **metric_options)
        self._rejected_answers = Counter(
            "rejected_answers", "Answers that failed their check", ["engine"], **metric_options
        )
        self._disagreements = Counter("disagreements", "Races with contradictory answers", **metric_options)
        self._lost_workers = Counter(
            "workers_lost", "Workers that disconnected or whose lease expired", **metric_options
        )
        self._rejected_requests = Counter(
            "requests_refused", "Malformed, forbidden and rejected requests", **metric_options
        )
        self._healthy = Gauge("healthy", "1 if the daemon can accept and run jobs", **metric_options)
        self._gauges = {name: Gauge(name, help_text, **metric_options) for name, help_text in _GAUGES.items()}
        self._unfinished_jobs = Gauge(
            "jobs_unfinished", "Jobs that count against the queue's limit", **metric_options
        )
        Gauge("queue_limit", "Unfinished jobs at which the queue is full", **metric_options).set(queue_limit)
        # Initialise each series to 0, or rate() would omit its first increment.
        for kind in get_args(Kind):
            self._duration.labels(kind)
            for status in STATUSES:
                self._jobs.labels(kind, status)
        self._faults, self._updated_at = ["the daemon is starting"], time.monotonic()
        self._metrics_app = make_wsgi_app(registry)
        self.port = self._start_http_server(host, port)

    def record_job(self, job: Job) -> None:
        super().record_job(job)
        if job.result:
            self._jobs.labels(job.request.kind, job.status).inc()
            self._duration.labels(job.request.kind).observe(job.result.fields["seconds"])
            self._cache_hits.inc(job.result.fields["cached"])

    def record_execution(self, execution: Execution) -> None:
        super().record_execution(execution)
        if execution.started_at is not None:
            self._queue_wait.observe(execution.started_at - execution.queued_at)
        self._disagreements.inc(sum(goal.disagreed for goal in execution.goals))
        for record in (attempt.to_record(0) for attempt in execution.attempts):
            self._attempts.labels(record["name"], record["outcome"]).inc()
            self._cpu_seconds.labels(record["name"]).inc(record["cpu_seconds"])
            if record["outcome"] == "rejected":
                self._rejected_answers.labels(record["name"]).inc()

    def record_lost_worker(self) -> None:
        super().record_lost_worker()
        self._lost_workers.inc()

    def record_refusal(self) -> None:
        self._rejected_requests.inc()

    def register_engines(self, names: Iterable[str]) -> None:
        for name in names:
            self._cpu_seconds.labels(name)
            self._rejected_answers.labels(name)
            for outcome in get_args(Outcome):
                self._attempts.labels(name, outcome)

    def update_gauges(self, load: Load, unfinished_count: int, faults: list[str]) -> None:
        for name, gauge in self._gauges.items():
            gauge.set(getattr(load, name))
        self._unfinished_jobs.set(unfinished_count)
        self._healthy.set(not faults)
        self._faults, self._updated_at = faults, time.monotonic()

    def _handle_http_request(self, request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if request["PATH_INFO"] != "/healthz":
            return list(self._metrics_app(request, start_response))
        is_stalled = time.monotonic() - self._updated_at > STALLED_SECONDS
        faults = ["the event loop has stalled"] if is_stalled else self._faults
        start_response(
            "503 Service Unavailable" if faults else "200 OK", [("Content-Type", "text/plain; charset=utf-8")]
        )
        return [("; ".join(faults) or "ok").encode() + b"\n"]

    def _start_http_server(self, host: str, port: int) -> int:
        class HttpServer(ThreadingWSGIServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

            def handle_error(self, *_: object) -> None:
                """A scraper that disconnects early is not logged."""

        class Handler(WSGIRequestHandler):
            timeout = 10

            def log_message(self, *_: object) -> None:
                pass

        try:
            server = make_server(host, port, self._handle_http_request, HttpServer, Handler)
        except OSError as error:
            raise ConfigError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.server_port
