"""Draw the manual's images from synthetic data, by running the demos, tutorials and ready recipes.

Usage: python docs/draw_images.py [WORK_DIRECTORY]

The runs are kept in WORK_DIRECTORY, if it is given, so that a second call reuses their sums.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

import scorecards
import verify
from verify.cli.demos import medium_range, nowcast

DOCS = Path(__file__).resolve().parent
RECIPES = DOCS.parent / "recipes"
# The output file from which each image is made. The first match of a pattern is used.
PATTERNS_BY_IMAGE = {
    "demo": "wxverify-demo/scorecard.png",
    "league": "league.png",
    "upgrade": "upgrade/scorecard.png",
    "upgrade-map": "upgrade/figures/*2m_temperature*168h.png",
    "scores-by-lead": "smoothing/figures/scores-*.png",
    "spherical-spectra": "smoothing/figures/spherical*.png",
    "information-noise": "smoothing/figures/information*.png",
    "error-components": "studies/figures/error-parts-*.png",
    "group-skill": "studies/figures/groups-candidate-*-zone-side.png",
    "nowcast-case": "nowcast/figures/case-*00.png",
    "nowcast-spectra": "nowcast/figures/spectra-*.png",
    "nowcast-pooled-crps": "nowcast/figures/pooled_crps-*.png",
    "nowcast-reliability": "nowcast/figures/reliability-*.png",
    "nowcast-performance": "nowcast/figures/performance-*.png",
    "nowcast-rank-histogram": "nowcast/figures/rank_histogram-*.png",
    "objects-case": "objects/storms/figures/case-*-objects.png",
}


def read_code_block(page_name, language):
    text = next(DOCS.rglob(page_name)).read_text("utf-8")
    return re.search(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[1]


def run_medium_range_examples():
    demo = Path("wxverify-demo")
    verify.run(medium_range.write_demo(demo), demo)
    (demo / "upgrade.yaml").write_text(read_code_block("operational.md", "yaml"), "utf-8")
    verify.run(demo / "upgrade.yaml", "upgrade")
    verify.compare(
        title="Demo on synthetic weather",
        truth=demo / "data/analysis.nc",
        forecasts={name: demo / f"data/{name}.nc" for name in ("candidate", "operational")},
        baseline="operational",
        climatology={"years": 2025},
        variables=["geopotential_height"],
        metrics=["rmse", "crps", "acc", "spherical_psd", "information_error", "noise_error"],
        figures=["scores"],
        out="smoothing",
    )
    Path("recipes").mkdir(exist_ok=True)
    verify.run(shutil.copy(RECIPES / "studies.yaml", "recipes"), "studies")


def run_nowcast_examples():
    scores = verify.run(nowcast.write_demo(Path("nowcast")), "nowcast").scores
    rows = scores[scores["metric"].isin(["rmse", "crps", "fss", "psd"])]
    scorecards.draw(rows, title="Demo on synthetic rain", layout="league").savefig("league.png", dpi=120)
    Path("objects").mkdir(exist_ok=True)
    with contextlib.chdir("objects"):
        exec(read_code_block("objects.md", "python"), {})
        verify.run(shutil.copy(RECIPES / "storm_cells.yaml", "."), "storms")


def save_palette_image(source, target):
    image = Image.open(source).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE).save(
        target, optimize=True
    )


def main():
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory)
        work_directory.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(work_directory):
            run_medium_range_examples()
            run_nowcast_examples()
            for name, pattern in PATTERNS_BY_IMAGE.items():
                save_palette_image(min(Path().glob(pattern)), DOCS / f"images/{name}.png")


if __name__ == "__main__":
    main()
