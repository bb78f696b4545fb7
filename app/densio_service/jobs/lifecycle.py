"""The lifecycle of a job: queued → running → done, failed or cancelled.

Each step gives the record that follows, or the same one if the step does not apply. So when
replicas race, or a step is repeated after a lost answer, a job still finishes once. A `run` is the
name of one attempt at the job, and only the latest may advance or finish it.
"""

import time

from msgspec.structs import replace

from densio_service import limits
from densio_service.jobs.store import JobRecord
from densio_service.jobs.worker import Report


def is_current(run: str, job: JobRecord) -> bool:
    return job.status == "running" and job.run == run


def start(run: str, job: JobRecord) -> JobRecord:
    """A job that is running is taken over: the queue offers it only once its runner is silent."""
    if job.finished or job.run == run:
        return job
    if job.attempts >= limits.JOB_ATTEMPTS:
        error = f"The server died during each of {job.attempts} attempts at this job."
        return replace(job, status="failed", finished=time.time(), error=error)
    return replace(job, status="running", run=run, progress=0.0, attempts=job.attempts + 1)


def advance(run: str, progress: float, job: JobRecord) -> JobRecord:
    return replace(job, progress=progress) if is_current(run, job) else job


def finish(run: str, report: Report, job: JobRecord) -> JobRecord:
    if not is_current(run, job):
        return job
    return replace(
        job,
        status="done" if report.error is None else "failed",
        finished=time.time(),
        progress=max(job.progress, report.progress),
        error=report.error,
        bad_input=report.bad_input,
    )


def release(run: str, job: JobRecord) -> JobRecord:
    """Undo a run whose server is stopping, or was wrongly taken for dead.

    The run no longer counts as an attempt. Unless another has taken over, the job is queued again.
    """
    if job.finished or not job.run:
        return job
    job = replace(job, attempts=max(job.attempts - 1, 0))
    return replace(job, status="queued", run="", progress=0.0) if job.run == run else job


def cancel(job: JobRecord) -> JobRecord:
    return job if job.finished else replace(job, status="cancelled", finished=time.time())
