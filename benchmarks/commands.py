"""Timing a command, and tables for it to work on."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

TUNER = [sys.executable, "-m", "tuner"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    output: bytes


def measured(*command: object, folder: Path) -> Cost:
    """The memory is that of all its processes together, with shared pages counted once."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children()]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            time.sleep(min(0.2, (time.perf_counter() - start) / 10))
        seconds = time.perf_counter() - start
        for file in (output, errors):
            file.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} failed: {errors.read().decode()}")
        return Cost(seconds, peak, output.read())


def run(*command: object, folder: Path) -> None:
    subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True)


def orders(rows: int, columns: int = 16, classes: int = 2) -> pd.DataFrame:
    """Amounts with gaps, counts, categories and dates in turn, and the target `y`."""
    rng = np.random.default_rng(7)
    table, signal = {}, rng.normal(size=rows)
    for index in range(columns):
        values = rng.normal(size=rows)
        signal += values * (index < 8)
        match index % 8:
            case 0 | 4:
                table[f"count {index}"] = pd.Series(np.exp(values + 2).astype(int))
            case 2 | 6:
                names = np.array([f"shop {n}" for n in range(25)])
                table[f"kind {index}"] = pd.Series(names[(4 * values + 12).astype(int) % 25])
            case 7:
                days = np.datetime64("2022-06-01") + (200 * values).astype(int)
                table[f"day {index}"] = pd.Series(days.astype(str))
            case _:
                amounts = pd.Series((100 * values).round(2))
                table[f"amount {index}"] = amounts.mask(rng.random(rows) < 0.03)
    labels = pd.qcut(signal, classes, labels=[f"class {n}" for n in range(classes)])
    return pd.DataFrame(table).assign(y=labels.astype(str))
