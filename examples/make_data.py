"""Writes the manual's made-up data, houses.csv and decay.csv, into the current folder."""

import csv
from pathlib import Path

import numpy as np


def write(name, **columns):
    with Path(name).open("w", newline="") as stream:
        csv.writer(stream).writerows([list(columns), *zip(*columns.values(), strict=True)])


def houses(random, rows=500):
    area, age = random.uniform(40, 220, rows).round(1), random.integers(0, 90, rows)
    district = random.choice(["centre", "hills", "river"], rows)
    premium = 60_000 * (district == "centre")
    price = 90_000 + 2100 * area - 700 * age + premium + random.normal(0, 25_000, rows)
    sold = np.where(1.5 - age / 30 + random.logistic(size=rows) > 0, "yes", "no")
    write("houses.csv", area=area, age=age, district=district, price=price.round(), sold=sold)


def decay(random, samples=4, times=30):
    t, sample = np.tile(np.arange(times) / 2, samples), np.repeat(np.arange(samples), times)
    y = 5 * np.exp(-(0.3 + 0.01 * sample) * t) + 1 + random.normal(0, 0.1, len(t))
    write("decay.csv", sample=[f"S{number}" for number in sample], t=t, y=y.round(4))


if __name__ == "__main__":
    for make in (houses, decay):
        make(np.random.default_rng(0))
