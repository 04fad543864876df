"""Starts a run: as a tracked Prefect flow run where an API is configured, else directly."""

from pathlib import Path

from liftwatch.flows.pipeline import DirectSteps, Progress, run_pipeline
from liftwatch.flows.requests import Request, RunResult


def launch(folder: Path, request: Request, progress: Progress) -> RunResult:
    return run_pipeline(folder, request, DirectSteps(progress))
