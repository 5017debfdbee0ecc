"""A dispatch problem on real demand, which the benchmarks use too."""

import numpy as np

import forebandit as fb

SPLITS = {
    "centre": [80, 11, 8, 1],
    "usual": [72, 16, 11, 1],
    "nightlife": [62, 26, 10, 2],
    "airports": [60, 20, 18, 2],
    "outer": [48, 28, 20, 4],
}


def dispatch_of_uber_pickups(data):
    path = data / "hourly" / "uber_boroughs.csv"
    demand = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 3, 4, 5))
    return fb.lab.taxi_dispatch(demand, SPLITS)
