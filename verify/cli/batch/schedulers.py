"""The job scripts of each scheduler, and the commands that submit them."""

import math
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from verify.cli.batch.sizing import Allocation
from verify.core.errors import InputError


@dataclass(frozen=True)
class SiteOptions:
    """Site-specific job options. They are validated strictly, because directives cannot be quoted."""

    queue: str | None = None
    account: str | None = None
    directives: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for key, name in (("queue", self.queue), ("account", self.account)):
            if name is not None and not re.fullmatch(r"\w[\w.,@+:/-]*", name):
                raise InputError(f"{key}: {name!r} is not a name. Use letters, digits and . , @ + : / - _")
        for directive in self.directives:
            if not directive.startswith("-") or not directive.isprintable():
                raise InputError(f"directive: {directive!r} must be one line, such as --qos=long.")


class BatchScheduler:
    """The script syntax and submit command of one batch system."""

    submit_program: str
    directive_prefix: str
    array_index_variable: str  # the environment variable with an array element's index

    def list_directives(self, name: str, allocation: Allocation, site: SiteOptions, count: int) -> list[str]:
        """Return the directives of a job, or of an array if `count` exceeds 1."""
        raise NotImplementedError

    def build_submit_arguments(self, script: Path, count: int, dependency_id: str | None) -> list[str]:
        """Return the submit program's options.

        The job waits for `dependency_id` whatever its exit status, so that the report's log can name the
        missing shards.
        """
        raise NotImplementedError

    def render_script(
        self, name: str, allocation: Allocation, site: SiteOptions, commands: list[str], count: int = 1
    ) -> str:
        directives = [*self.list_directives(name, allocation, site, count), *site.directives]
        lines = [
            "#!/bin/sh",
            *(f"{self.directive_prefix} {directive}" for directive in directives),
            "set -eu",
        ]
        return "\n".join([*lines, *commands, ""])

    def format_shard_argument(self, count: int) -> str:
        """Return the shell word that expands to the `--shard` value of an array element."""
        return f'"${{{self.array_index_variable}}}/{count}"' if count > 1 else shlex.quote("1/1")


def _format_walltime(seconds: int) -> str:
    minutes = math.ceil(seconds / 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:00"


class SlurmScheduler(BatchScheduler):
    submit_program, directive_prefix, array_index_variable = "sbatch", "#SBATCH", "SLURM_ARRAY_TASK_ID"

    def list_directives(self, name: str, allocation: Allocation, site: SiteOptions, count: int) -> list[str]:
        directives = [f"--job-name=wxverify-{name}"]
        if count > 1:
            directives.append(f"--array=1-{count}")
        directives += [
            "--ntasks=1",
            f"--cpus-per-task={allocation.cores}",
            f"--mem={math.ceil(allocation.memory / 2**20)}M",
            f"--time={_format_walltime(allocation.seconds)}",
        ]
        if site.queue:
            directives.append(f"--partition={site.queue}")
        if site.account:
            directives.append(f"--account={site.account}")
        return directives

    def build_submit_arguments(self, script: Path, count: int, dependency_id: str | None) -> list[str]:
        # Slurm expands % anywhere in the log's path, including its parent directories.
        log_stem = str(script.absolute().with_suffix("")).replace("%", "%%")
        if count > 1:
            log_stem += "-%a"
        arguments = ["--parsable", f"--output={log_stem}.log"]
        if dependency_id:
            arguments.append(f"--dependency=afterany:{dependency_id}")
        return arguments


class PbsScheduler(BatchScheduler):
    """PBS Professional and OpenPBS, which require at least two jobs in an array."""

    submit_program, directive_prefix, array_index_variable = "qsub", "#PBS", "PBS_ARRAY_INDEX"

    def list_directives(self, name: str, allocation: Allocation, site: SiteOptions, count: int) -> list[str]:
        directives = [f"-N wxverify-{name}", "-j oe", "-V", "-r y", "-S /bin/sh"]
        if count > 1:
            directives.append(f"-J 1-{count}")
        directives += [
            f"-l select=1:ncpus={allocation.cores}:mem={math.ceil(allocation.memory / 2**20)}mb",
            f"-l walltime={_format_walltime(allocation.seconds)}",
        ]
        if site.queue:
            directives.append(f"-q {site.queue}")
        if site.account:
            directives.append(f"-A {site.account}")
        return directives

    def build_submit_arguments(self, script: Path, count: int, dependency_id: str | None) -> list[str]:
        return ["-W", f"depend=afterany:{dependency_id}"] if dependency_id else []


SCHEDULERS = {"slurm": SlurmScheduler(), "pbs": PbsScheduler()}
