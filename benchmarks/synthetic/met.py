"""Synthetic STAT files of MET."""

import itertools

import pandas as pd

from benchmarks.synthetic.fields import ERROR_SCALES

POINT_COUNT = 1000


def write_stat_file(path, init, rng):
    """Write 3,200 lines: 2 systems, 10 lead times, 4 levels, 10 masks, and SL1L2 and 3 CTC lines for each."""
    lines = []
    for hours, (system, error) in itertools.product(range(24, 241, 24), ERROR_SCALES.items()):
        valid = f"{init + pd.Timedelta(hours=hours):%Y%m%d_%H%M%S}"
        for level, mask in itertools.product((250, 500, 700, 850), range(10)):
            field = f"TMP K P{level}"
            header = (
                f"V12.0.0 {system} NA {hours}0000 {valid} {valid} 000000 {valid} {valid} {field} {field} "
                f"ANALYS MASK{mask} NEAREST 1"
            )
            bias, squared = rng.normal(0, 0.1), error * hours / 100 * rng.lognormal(0, 0.1) + 0.2
            product = 280 * (280 + bias) + 25
            means = [280 + bias, 280, product, squared + 2 * product - 78425, 78425, 0.8 * squared**0.5]
            lines.append(
                f"{header} NA NA NA NA SL1L2 {POINT_COUNT} {' '.join(f'{mean:.5f}' for mean in means)}"
            )
            for threshold in (275, 280, 285):
                counts = " ".join(map(str, rng.multinomial(POINT_COUNT, [0.3, 0.05, 0.05, 0.6])))
                lines.append(f"{header} >={threshold} >={threshold} NA NA CTC {POINT_COUNT} {counts} 0.5")
    path.write_text("\n".join(lines), "utf-8")
