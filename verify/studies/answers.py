"""The files of an expert study: the keys that unblind its pages, and the answers that raters return."""

import glob
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from verify.core.errors import InputError
from verify.recipe.base import format_validation_error

PAGE_PATH, KEYS_DIRECTORY, ANSWERS_DIRECTORY = "blinded/study.html", "keys", "answers"
MAX_ANSWER_FILE_BYTES = 5_000_000
MAX_RATING = 5


class BlindedCase(BaseModel):
    init: int  # seconds since 1970
    systems: dict[str, str]  # the system that each letter stands for


class BlindingKey(BaseModel):
    """The assignment of systems to letters on one page. Keys are never removed, so late answers open."""

    page: str  # a random identifier, which the answer files quote
    content: str  # a digest of everything that the page shows
    task: Literal["rank", "rate"]
    subject: str  # the field and the lead times
    cases: list[BlindedCase]

    @property
    def systems(self) -> set[str]:
        return set(self.cases[0].systems.values())

    @property
    def max_mark(self) -> int:
        return MAX_RATING if self.task == "rate" else len(self.systems)


class AnsweredCase(BaseModel):
    marks: dict[str, int]  # by letter
    comments: dict[str, str] = {}


class AnswerFile(BaseModel):
    page: str
    rater: Annotated[str, Field(pattern=r"\S")]
    saved: AwareDatetime
    simulated: bool = False
    cases: list[AnsweredCase]


@dataclass(frozen=True, eq=False)
class Answers:
    """The unblinded answers of all raters."""

    marks: pd.DataFrame  # a row for each rater and initial time, and a column for each system
    comments: pd.DataFrame
    task: str
    is_simulated: bool
    repeated_count: int  # judgements that a later file replaced
    incomplete_count: int  # judgements that are excluded because a forecast has no mark


def read_blinding_keys(output_directory: Path) -> dict[str, BlindingKey]:
    """Return every key in `output_directory`, by page identifier."""
    keys = {}
    for path in sorted((output_directory / KEYS_DIRECTORY).glob("*.json")):
        try:
            key = BlindingKey.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(
                f"{path} is not the key of a blinded page. Restore the file, or move it to another directory."
            ) from None
        keys[key.page] = key
    return keys


def find_answer_files(patterns: list[str], output_directory: Path) -> list[Path]:
    """Return the files that `patterns` match, or that lie in a matching directory."""
    paths: list[Path] = []
    for pattern in patterns or [str(output_directory / ANSWERS_DIRECTORY)]:
        for path in map(Path, [pattern] if Path(pattern).exists() else glob.glob(pattern)):  # noqa: PTH207
            paths += path.iterdir() if path.is_dir() else [path]
    return sorted({path for path in paths if path.is_file() and not path.name.startswith(".")})


def _read_answer_file(path: Path, keys: Mapping[str, BlindingKey]) -> AnswerFile:
    remedy = "Use the file as the page saved it, or remove it from the answers."
    if path.stat().st_size > MAX_ANSWER_FILE_BYTES:
        raise InputError(f"{path} is too large to be a file of answers. {remedy}")
    try:
        answer_file = AnswerFile.model_validate_json(path.read_text("utf-8-sig"))
    except ValidationError as error:
        raise InputError(
            f"{path} is not a file of answers ({format_validation_error(error)[:120]}). {remedy}"
        ) from None
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read ({error}). {remedy}") from None
    if (key := keys.get(answer_file.page)) is None:
        raise InputError(
            f"{path} answers a page whose key is not here. Copy "
            f"{KEYS_DIRECTORY}/{answer_file.page[:40]}.json from the output directory that holds the page, "
            "or remove the file from the answers."
        )
    matches_key = len(answer_file.cases) == len(key.cases) and all(
        {*answered.marks, *answered.comments} <= blinded.systems.keys()
        and all(1 <= mark <= key.max_mark for mark in answered.marks.values())
        for answered, blinded in zip(answer_file.cases, key.cases, strict=True)
    )
    if not matches_key:
        raise InputError(f"{path} has cases, letters or marks that are not on its page. {remedy}")
    return answer_file


def _check_files_are_compatible(
    files: list[tuple[AnswerFile, Path]], keys: Mapping[str, BlindingKey], subject: str
) -> None:
    latest_key = keys[files[-1][0].page]
    for answer_file, path in files:
        key = keys[answer_file.page]
        if (key.subject, key.task, key.systems) != (subject, latest_key.task, latest_key.systems):
            raise InputError(
                f"{path} answers a page with another field, leads, task or systems ({key.subject}). "
                "Restore those settings, or remove the file from the answers."
            )
    simulated_paths = [path for answer_file, path in files if answer_file.simulated]
    if 0 < len(simulated_paths) < len(files):
        raise InputError(
            f"{simulated_paths[0]} is simulated, but other answers are real. Remove the simulated files."
        )


def read_answers(paths: list[Path], keys: Mapping[str, BlindingKey], subject: str) -> Answers:
    """Read and unblind answer files. Where a rater judged a case twice, the later file is used."""
    files = sorted(((_read_answer_file(path, keys), path) for path in paths), key=lambda file: file[0].saved)
    _check_files_are_compatible(files, keys, subject)
    marks: dict[tuple[str, np.datetime64], dict[str, int]] = {}
    comments: dict[tuple[str, str, np.datetime64], str] = {}
    rater_spellings: dict[str, str] = {}
    incomplete: set[tuple[str, np.datetime64]] = set()
    repeated_count = 0
    for answer_file, _ in files:
        rater = " ".join(answer_file.rater.split())
        rater = rater_spellings.setdefault(rater.casefold(), rater)
        for answered, blinded in zip(answer_file.cases, keys[answer_file.page].cases, strict=True):
            judgement = rater, np.datetime64(blinded.init, "s")
            for letter, text in answered.comments.items():
                comments[blinded.systems[letter], *judgement] = text.strip()
            if len(answered.marks) == len(blinded.systems):
                repeated_count += judgement in marks
                marks[judgement] = {blinded.systems[letter]: mark for letter, mark in answered.marks.items()}
            elif answered.marks:
                incomplete.add(judgement)
    index = pd.MultiIndex.from_tuples(list(marks), names=["rater", "init"])
    comment_rows = [(*identifiers, text) for identifiers, text in sorted(comments.items()) if text]
    latest_file = files[-1][0]
    return Answers(
        marks=pd.DataFrame(list(marks.values()), index).sort_index(),
        comments=pd.DataFrame(comment_rows, columns=["system", "rater", "init", "comment"]),
        task=keys[latest_file.page].task,
        is_simulated=latest_file.simulated,
        repeated_count=repeated_count,
        incomplete_count=len(incomplete - marks.keys()),
    )


def simulate_answers(out: str | Path, liking: Mapping[str, float], *, raters: int = 8, seed: int = 0) -> None:
    """Write simulated answers to the newest blinded page, to try a study or to choose its size.

    A system's appeal in one judgement is its `liking` plus Gaussian noise of unit variance, of which 30%
    is shared within the case and 10% within the rater. The files are marked as simulated.

    Args:
        out: The output directory of a run with `studies: experts`.
        liking: The mean appeal of each system. A system that is not listed has 0.
        raters: The number of raters. Each gets one file in `out/answers`.
        seed: The seed of the noise.

    Raises:
        InputError: If `out` has no blinded page.

    Example:
        >>> simulate_answers("results", {"steps": 0.5}, raters=12)
    """
    out, rng = Path(out), np.random.default_rng(seed)
    if not (keys := read_blinding_keys(out)):
        raise InputError(f"{out} has no blinded page. Run a recipe with  studies: experts  first.")
    key = max(keys.values(), key=lambda key: (out / KEYS_DIRECTORY / f"{key.page}.json").stat().st_mtime)
    systems, shape = sorted(key.systems), (raters, len(key.cases), len(key.systems))
    appeal = 0.77 * rng.standard_normal(shape) + [liking.get(system, 0) for system in systems]
    appeal += 0.55 * rng.standard_normal(shape[1:]) + 0.32 * rng.standard_normal((raters, 1, shape[2]))
    marks = (
        (-appeal).argsort().argsort() + 1 if key.task == "rank" else np.rint(3 + appeal).clip(1, MAX_RATING)
    )
    (out / ANSWERS_DIRECTORY).mkdir(exist_ok=True)
    for number, rater_marks in enumerate(marks, 1):
        cases = [
            AnsweredCase(
                marks={letter: int(row[systems.index(name)]) for letter, name in case.systems.items()}
            )
            for case, row in zip(key.cases, rater_marks, strict=True)
        ]
        now = pd.Timestamp.now("UTC").to_pydatetime()
        answer_file = AnswerFile(
            page=key.page, rater=f"simulated {number}", saved=now, simulated=True, cases=cases
        )
        path = out / ANSWERS_DIRECTORY / f"simulated-{number}.json"
        path.write_text(answer_file.model_dump_json(), "utf-8")
