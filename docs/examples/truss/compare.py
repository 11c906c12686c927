"""Compares morfast's fatigue damage with that of CalculiX's own stresses, which it counts without morfast."""

from itertools import pairwise

import numpy as np
import pandas as pd

import morfast


def count_cycles(stress: np.ndarray) -> np.ndarray:
    """Return the range and the count, 1 or 0.5, of each cycle, by the three-point rainflow method of ASTM E1049."""
    stress = stress[np.diff(stress, prepend=np.inf) != 0]
    is_reversal = np.r_[True, np.diff(np.sign(np.diff(stress))) != 0, True]
    cycles = []
    stack = []
    for reversal in stress[is_reversal]:
        stack.append(reversal)
        while len(stack) >= 3 and abs(stack[-1] - stack[-2]) >= (stress_range := abs(stack[-2] - stack[-3])):
            if len(stack) == 3:
                cycles.append((stress_range, 0.5))
                del stack[0]
            else:
                cycles.append((stress_range, 1.0))
                del stack[-3:-1]
    return np.array(cycles + [(abs(second - first), 0.5) for first, second in pairwise(stack)])


def compute_damage(stress: np.ndarray, strength: float) -> float:
    """Return Miner's sum on the curve of EN 1993-1-9 that has the range `strength`, in MPa, at 2 million cycles."""
    ranges, counts = count_cycles(stress).T
    knee = strength * (2 / 5) ** (1 / 3)
    cut_off = knee * (5 / 100) ** (1 / 5)
    cycle_damages = (ranges / knee) ** np.where(ranges >= knee, 3, 5) / 5e6
    return float((counts * cycle_damages)[ranges >= cut_off].sum())


if __name__ == "__main__":
    stresses = pd.read_csv("stresses.csv")
    members = pd.read_csv("hotspots.csv", index_col="name").member
    for row in morfast.open_fleet("fleet.yaml")["truss"].findings().fatigue:
        expected = compute_damage(stresses[members[row.hotspot]].to_numpy(), row.category / row.partial_factor)
        print(f"{row.hotspot}: CalculiX {expected:.3e}, morfast {row.damage.median:.3e}")
