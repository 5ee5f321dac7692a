"""The manifest: the metadata that scoring needs to interpret a store's sums without the input files."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from verify.core.atomic_io import write_atomically
from verify.core.blend_weights import BlendWeights
from verify.core.case_index import CaseIndex, find_indices
from verify.core.diagnostics import Diagnostic
from verify.core.errors import InputError
from verify.core.inventory import Inventory
from verify.core.rejections import RejectedReports
from verify.metrics.base import Axis
from verify.store.migrations import migrate_diagnostic

FORMAT_VERSION = 2
SUMS_DIRECTORY, MANIFEST_FILENAME = "sums", "wxverify-manifest.json"


class NewerFormatError(InputError):
    """The store has a newer format, so this release must neither read nor change it."""


def serialize_as(name: str) -> Any:
    """Return the annotation that fixes a field's key in the manifest, whatever its Python name is."""
    return Field(validation_alias=name, serialization_alias=name)


class ManifestModel(BaseModel):
    model_config = ConfigDict(
        frozen=True, ser_json_inf_nan="constants", defer_build=True, populate_by_name=True
    )


class MapMetadata(ManifestModel):
    """The lead times and levels of a variable for which sums are stored at every grid point."""

    leads: Annotated[list[int], serialize_as("leads")]  # indices into the variable's axes
    levels: Annotated[list[int], serialize_as("levels")]
    sections: Annotated[bool, serialize_as("sections")]  # whether zonal sums are stored for all levels
    grid: Annotated[str, serialize_as("grid")]  # the digest of the grid

    @property
    def grid_file(self) -> str:
        return f"grid-{self.grid}.nc"


class VariableDefinition(ManifestModel):
    """What a variable's sums mean. Sums of different runs are combined only where these values agree."""

    # The JSON value of each setting that affects all sums and differs from its default.
    settings: Annotated[dict[str, str], serialize_as("settings")]
    # The digests of the grid's coordinates and weights, or the key "stations". Empty if they are unknown.
    content: Annotated[dict[str, str], serialize_as("content")] = {}
    # "ENTRY:MASK" by region: the digests of its entry in the recipe and, if known, of its points.
    regions: Annotated[dict[str, str], serialize_as("regions")]
    # By statistic key: its algorithm version and fitted values. Empty for version 1 with nothing fitted.
    statistics: Annotated[dict[str, str], serialize_as("statistics")]
    systems: Annotated[dict[str, str], serialize_as("systems")]  # the JSON settings of each system
    sources: Annotated[dict[str, str], serialize_as("sources")]  # the paths of the truth and each forecast


class StoredVariable(ManifestModel):
    """The axes, systems and statistics of one variable's sums."""

    name: Annotated[str, serialize_as("name")]
    key: Annotated[str, serialize_as("key")]  # identifies the variable in the file names of its parts
    units: Annotated[str | None, serialize_as("units")]
    grid: Annotated[str, serialize_as("grid")]
    inits: Annotated[list[int], serialize_as("inits")]  # seconds since 1970
    leads: Annotated[list[int], serialize_as("leads")]
    lead_unit: Annotated[Literal["s", "M"], serialize_as("lead_unit")]  # seconds or calendar months
    levels: Annotated[list[float], serialize_as("levels")]  # hPa; infinite for a variable with no level
    # The fraction of each region that the grid covers.
    regions: Annotated[dict[str, float], serialize_as("regions")]
    # For each system, whether it has data at each (lead, level).
    availability: Annotated[dict[str, list[list[bool]]], serialize_as("takes_part")]
    # By key, with the axes of their sums.
    statistics: Annotated[dict[str, dict[str, Axis]], serialize_as("statistics")]
    notes: Annotated[list[Annotated[Diagnostic, AfterValidator(migrate_diagnostic)]], serialize_as("notes")]
    # The truth's name, if the recipe has several truths.
    truth: Annotated[str | None, serialize_as("truth")] = None
    # The systems that are scored against their own analysis.
    own_analyses: Annotated[list[str], serialize_as("own_analyses")] = []
    # By blended system; None for a pooled ensemble.
    blends: Annotated[dict[str, BlendWeights | None], serialize_as("blends")] = {}
    # The accumulation period, formatted for display.
    window: Annotated[str | None, serialize_as("window")] = None
    maps: Annotated[MapMetadata | None, serialize_as("maps")] = None
    # The fraction of each region outside a system's domain, by baseline, system and region. Only with gates.
    domain_gaps: Annotated[dict[str, dict[str, dict[str, float]]], serialize_as("domain_gaps")] = {}
    # None in a manifest of release 0.1.0.
    inventory: Annotated[Inventory | None, serialize_as("inventory")] = None
    rejections: Annotated[list[RejectedReports], serialize_as("rejections")] = []
    # None in format 1. It is then derived from the recipe when the run is indexed.
    definition: Annotated[VariableDefinition | None, serialize_as("definition")] = None

    def get_definition(self) -> VariableDefinition:
        assert self.definition is not None, "the variable is not from an index entry or a job"
        return self.definition

    @property
    def init_times(self) -> np.ndarray:
        return np.array(self.inits, "M8[s]")

    @property
    def lead_times(self) -> np.ndarray:
        return np.array(self.leads, f"m8[{self.lead_unit}]")

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.inits), len(self.leads), len(self.levels)

    def locate_cases(self, cases: CaseIndex) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Return a mask of the `cases` that lie on this variable's axes, and their indices on each axis."""
        axes = (self.init_times, self.lead_times, np.array(self.levels))
        if cases.lead.dtype != axes[1].dtype:
            return np.zeros(len(cases), bool), (np.zeros(0, int),) * 3
        indices = np.array(list(map(find_indices, axes, (cases.init, cases.lead, cases.level))))
        is_on_axes = indices.min(axis=0) >= 0
        return is_on_axes, tuple(indices[:, is_on_axes])


class Manifest(ManifestModel):
    """The recipe, variables and shard plan of one run."""

    format: Annotated[int, serialize_as("format")] = FORMAT_VERSION
    recipe: Annotated[dict[str, Any], serialize_as("recipe")]
    variables: Annotated[list[StoredVariable], serialize_as("variables")]
    # The digest of the work that the shards divide. A shard status file with another digest is outdated.
    plan: Annotated[str, serialize_as("plan")]
    shards: Annotated[int, serialize_as("shards")]
    total_bytes: Annotated[int, serialize_as("bytes")]  # the decoded size of the fields that all shards read
    started: Annotated[int, serialize_as("started")] = 0  # nanoseconds since 1970; 0 in format 1
    # The recipe's systems that had no input files, and whose sums are taken from earlier runs.
    stored_systems: Annotated[list[str], serialize_as("stored_systems")] = []

    def write(self, sums_directory: Path) -> None:
        with write_atomically(sums_directory / MANIFEST_FILENAME) as temporary_path:
            temporary_path.write_text(self.model_dump_json(by_alias=True), "utf-8")

    @classmethod
    def read(cls, sums_directory: Path) -> "Manifest":
        try:
            content = (sums_directory / MANIFEST_FILENAME).read_bytes()
        except OSError:
            raise InputError(
                f"{sums_directory.parent} contains no sums. Give a run's --out directory."
            ) from None
        return cls.from_json(content, sums_directory / MANIFEST_FILENAME)

    @classmethod
    def from_json(cls, content: bytes, path: Path) -> "Manifest":
        try:
            document = json.loads(content)
            if document["format"] <= FORMAT_VERSION:
                return cls.model_validate(document)
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged. Run the recipe again.") from None
        raise NewerFormatError(
            f"{path.parent} was written by a newer wxverify (format {document['format']}). "
            "Upgrade to read it."
        )
