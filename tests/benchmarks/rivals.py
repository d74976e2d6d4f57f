"""Two other ways to judge a history, for scoring beside ours.

A rule takes tables of times, each with a row for each series, and the first night to judge. For each table it
gives the baseline of every alarm, and NaN where there is none. A night is judged without the later ones.

Run as a program, this file is Otava's side: it imports nothing of ours, and has a Python of its own.
"""

import json
import subprocess
import sys

import numpy as np

CONBENCH_NIGHTS = 100
CONBENCH_Z = 5
OTAVA = "apache-otava==0.8.0"
OTAVA_NIGHTS = 50
SMALLEST_CHANGE = 0.03


def each_night(judge, tables, start):
    """Make a rule of ``judge``, which takes one series up to tonight."""
    results = []
    for table in tables:
        baselines = np.full(table.shape, np.nan)
        for row, times in enumerate(table):
            baselines[row, start:] = [judge(times[: night + 1]) for night in range(start, len(times))]
        results.append(baselines)
    return results


def conbench(tables, start):
    return each_night(_conbench_alarm, tables, start)


def _conbench_alarm(times):
    """Conbench's look-back z-score with its defaults, as ``conbench/entities/history.py`` defines it.

    Nobody marks a change of distribution by hand, just as nobody accepts a night of ours.
    """
    past = times[:-1][-CONBENCH_NIGHTS:]
    steps = np.diff(past)
    low, high = np.quantile(steps, [0.05, 0.95])
    usual = steps[(steps >= low) & (steps <= high)]
    jumps = np.abs(steps - usual.mean()) > CONBENCH_Z * usual.std(ddof=1)
    is_outlier = np.r_[False, jumps[:-1] & jumps[1:], False]
    past = past[~is_outlier]
    means = np.cumsum(past) / np.arange(1, len(past) + 1)
    residuals = past - np.r_[past[0], means[:-1]]
    deviation = residuals.std(ddof=1)
    return means[-1] if deviation and times[-1] - means[-1] > CONBENCH_Z * deviation else np.nan


class Otava:
    """The real package. It pins its own NumPy, so it is installed in a virtual environment in ``folder``."""

    def __init__(self, folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        self.python = folder / "bin" / "python"
        subprocess.run([self.python, "-m", "pip", "install", "-qq", OTAVA], check=True)

    def __call__(self, tables, start):
        question = json.dumps([[table.tolist() for table in tables], start])
        answer = subprocess.check_output([self.python, "-I", __file__], input=question, text=True)
        return [np.array(baselines) for baselines in json.loads(answer)]


def _otava_alarm(times):
    """With its default settings, the latest change point is a slowdown that matters."""
    from otava.analysis import compute_change_points

    points, _ = compute_change_points(times[-OTAVA_NIGHTS:].tolist())
    if points and points[-1].stats.forward_rel_change() >= SMALLEST_CHANGE:
        return points[-1].stats.mean_1
    return np.nan


if __name__ == "__main__":
    given, first_night = json.load(sys.stdin)
    found = each_night(_otava_alarm, map(np.array, given), first_night)
    json.dump([baselines.tolist() for baselines in found], sys.stdout)
