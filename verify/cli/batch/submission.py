"""Submits a run as an array of shards and a report job that waits for them."""

import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from verify.cli.batch.schedulers import SCHEDULERS, BatchScheduler, SiteOptions
from verify.cli.batch.sizing import ResourceEstimate
from verify.core.errors import InputError, RunError, suggest_alternative
from verify.core.output_directory import OutputDirectory
from verify.store.manifest import SUMS_DIRECTORY, Manifest
from verify.store.run_start import start_run
from verify.store.shard_status import get_status_path

# Jobs are submitted from this directory, so it holds their logs as well as their scripts.
BATCH_DIRECTORY = "batch"


def choose_scheduler(name: str | None) -> BatchScheduler:
    if name is None:
        return next(
            (scheduler for scheduler in SCHEDULERS.values() if shutil.which(scheduler.submit_program)),
            SCHEDULERS["slurm"],
        )
    if name.lower() not in SCHEDULERS:
        raise InputError(f'batch: unknown scheduler "{name}". {suggest_alternative(name, SCHEDULERS)}')
    return SCHEDULERS[name.lower()]


@dataclass(frozen=True)
class Submission:
    recipe: Path
    output_directory: Path
    scheduler: BatchScheduler
    site: SiteOptions
    sizing: ResourceEstimate

    @property
    def scripts(self) -> dict[str, str]:
        """The job scripts by file name, in execution order."""
        sizing, output_directory = self.sizing, str(self.output_directory.absolute())
        # Naming this interpreter avoids activating an environment, and `exec` lets SIGTERM reach it.
        change_directory = [f"cd {shlex.quote(str(Path.cwd()))}"]
        wxverify = ["exec", sys.executable, "-P", "-m", "verify"]
        run_command = [
            *wxverify,
            "run",
            str(self.recipe.absolute()),
            "--out",
            output_directory,
            "--workers",
            f"{sizing.shard.cores}",
        ]
        shard_commands = [
            *change_directory,
            f"{shlex.join(run_command)} --shard {self.scheduler.format_shard_argument(sizing.shards)}",
        ]
        report_commands = [
            *change_directory,
            shlex.join([*wxverify, "report", output_directory, "--run", "latest"]),
        ]
        return {
            "shard.sh": self.scheduler.render_script(
                "shard", sizing.shard, self.site, shard_commands, sizing.shards
            ),
            "report.sh": self.scheduler.render_script("report", sizing.report, self.site, report_commands),
        }

    def submit_jobs(self, manifest: Manifest) -> tuple[str, str]:
        """Submit both scripts, and return the job IDs of the array and of the report."""
        if not shutil.which(self.scheduler.submit_program):
            raise InputError(
                f"{self.scheduler.submit_program} is not on the PATH. "
                "Submit from a login node, or add  --dry-run."
            )
        # Shards that start at once wait for the report lock, so none writes its status inside this block.
        with ExitStack() as run_lock, start_run(self.output_directory, manifest, run_lock, shard_number=1):
            for name, script in self.scripts.items():
                with OutputDirectory(self.output_directory).open_for_writing(
                    f"{BATCH_DIRECTORY}/{name}"
                ) as file:
                    file.write_text(script, "utf-8", errors="surrogateescape")
            run_lock.close()
            array_id = self._submit_script("shard.sh", manifest.shards, None)
            # Otherwise an earlier submission's status file would mark a shard that never starts as done.
            for number in range(1, manifest.shards + 1):
                get_status_path(self.output_directory / SUMS_DIRECTORY, number, manifest.shards).unlink(
                    missing_ok=True
                )
            manifest.write(self.output_directory / SUMS_DIRECTORY)
        return array_id, self._submit_script("report.sh", 1, array_id)

    def _submit_script(self, script: str, count: int, dependency_id: str | None) -> str:
        arguments = self.scheduler.build_submit_arguments(
            self.output_directory / BATCH_DIRECTORY / script, count, dependency_id
        )
        command = [self.scheduler.submit_program, *arguments, script]
        process = subprocess.run(
            command, cwd=self.output_directory / BATCH_DIRECTORY, capture_output=True, text=True, check=False
        )
        if process.returncode or not process.stdout.strip():
            remedy = (
                f"The shards run as job {dependency_id}; when they are done, "
                f"use   wxverify report {self.output_directory}."
                if dependency_id
                else "Adjust --queue, --account, --time, --workers or --memory."
            )
            cause = " ".join(process.stderr.split())
            raise RunError(
                f"{command[0]} refused {self.output_directory / BATCH_DIRECTORY / script} ({cause}). {remedy}"
            )
        # Slurm may add ";cluster".
        return process.stdout.split()[-1].partition(";")[0]
