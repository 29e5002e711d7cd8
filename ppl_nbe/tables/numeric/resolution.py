"""The step in which a continuous column was recorded."""

import numpy as np

from ppl_nbe.tables.numeric.grid import Grid

# Fewer distinct values than this lie on a coarse grid by chance too often.
_ENOUGH = 8
_SAMPLE = 200


def resolution(numbers: np.ndarray) -> float:
    """The spacing of the grid that sorted, distinct numbers lie on; with none, their median gap.

    Examples:
        >>> resolution(np.array([0.1 + 0.2, 0.3, 2.5, 70.0])[[1, 0, 2, 3]])
        0.1
        >>> resolution(np.array([0, 5, 10, 20, 35, 40, 45, 60, 90.0]))
        5.0
    """
    sample = numbers[:: -(-len(numbers) // _SAMPLE)]
    noise = _relative_noise(sample)
    gaps = np.diff(numbers)
    gaps = gaps[gaps > noise * np.abs(numbers[1:])]
    if len(gaps) + 1 >= _ENOUGH:
        step = gaps.min()
        multiples = gaps[gaps < 100 * step] / step
        if 2 * len(multiples) > len(gaps) and np.abs(multiples - multiples.round()).max() < 0.01:
            return float(f"{step:.4g}")
    if unit := _last_decimal_place(sample, noise):
        if len(gaps) + 1 < _ENOUGH or gaps.max() > 1e15 * unit:
            return unit
        steps = np.gcd.reduce((gaps / unit).round().astype(np.int64))
        return float(f"{unit * max(steps, 1):.12g}")
    return float(np.median(gaps)) if len(gaps) else 1.0


def grid_of(numbers: np.ndarray, resolution: float) -> Grid:
    """The coarsest grid that all the sorted, distinct numbers lie on; else one with no step."""
    sample, span = numbers[:: -(-len(numbers) // _SAMPLE)], numbers[-1] - numbers[0]
    noise, largest = _relative_noise(sample), np.abs(numbers).max()
    steps = [resolution, _last_decimal_place(sample, noise)]
    if len(numbers) >= _ENOUGH:  # A step such as 1/255 has more digits than `resolution` keeps.
        steps.append(span / max(round(span / resolution), 1))
    for step in steps:
        if step and largest < 1e15 * step:
            offset = numbers[0] - step * round(numbers[0] / step)
            for origin in 0.0, float(f"{offset:.4g}"), offset:
                grid = Grid(float(step), float(origin))
                allowed = min(4 * noise * largest, step / 100)
                if np.abs(grid.nearest(numbers) - numbers).max() <= allowed:
                    return grid
    return Grid()


def _relative_noise(sample: np.ndarray) -> float:
    """How far rounding may have moved a value, as a share of it."""
    with np.errstate(over="ignore"):
        single = (sample.astype(np.float32) == sample).all() and (sample != sample.round()).any()
    return 1e-7 if single else 1e-14


def _last_decimal_place(sample: np.ndarray, noise: float) -> float | None:
    """The largest power of ten, up to 1, that every value is a multiple of."""
    if (sample == sample.round()).all():
        return 1.0
    largest = np.abs(sample).max()
    places = np.arange(min(np.log10(0.05 / noise) - np.log10(largest), 300))
    scales = 10.0 ** places[:, None]
    scaled = sample * scales
    fits = (np.abs(scaled - scaled.round()) <= noise * largest * scales).all(axis=1)
    return float(f"1e-{fits.argmax()}") if fits.any() else None
