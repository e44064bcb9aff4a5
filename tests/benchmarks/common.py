"""Data, timing and the bridge to R, for the benchmarks."""

import json
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd


def zigzag(n, count, seed=0):
    """Uniform x, slopes that rise and fall in turn, and knots a little off even."""
    rng = np.random.default_rng([seed, n, count])
    x = rng.uniform(0, 100, n)
    knots = 100 * (np.arange(1, count + 1) + rng.uniform(-0.2, 0.2, count)) / (count + 1)
    y = 5 + 0.5 * x + rng.normal(0, 2, n)
    for j, knot in enumerate(knots):
        y -= (-1) ** j * rng.uniform(0.7, 1.3) * np.maximum(x - knot, 0)
    return pd.DataFrame({"x": x, "y": y})


def timed(call, budget=1.0):
    """The median seconds of the calls that fit in the budget, and the last result."""
    times = []
    while sum(times) < budget and len(times) < 25:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def in_r(task, frames, counts):
    """Run a task of peers.R on each frame, in one R process."""
    with tempfile.TemporaryDirectory() as folder:
        for i, frame in enumerate(frames):
            frame.to_csv(Path(folder) / f"{i}.csv", index=False)
        script = Path(__file__).with_name("peers.R")
        command = ["Rscript", script, task, folder, *map(str, counts)]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line[1:]) for line in printed.splitlines() if line.startswith("@")]


def show(title, rows):
    """Print dicts as a Markdown table."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([row.get(name, "") for name in names] for row in rows)]
    print(
        f"\n{title}\n",
        *(f"| {' | '.join(map(str, line))} |" for line in lines),
        sep="\n",
        flush=True,
    )


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20
