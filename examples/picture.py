"""Draws the README's picture, to docs/picture.png or to the path that is given. Needs matplotlib."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import likeliest as lk

HERE = Path(__file__).parent

returns = 100 * np.diff(np.log(np.loadtxt(HERE / "data" / "dax.csv")))
returns = returns[returns != 0]  # An unchanged price would put a spike in the histogram.
bills = np.genfromtxt(HERE / "data" / "penguins.csv", delimiter=",", skip_header=3, usecols=(2, 3))

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")

lk.fit(lk.Bernoulli(p=lk.Beta(2, 2)), [1, 1, 1]).plot("posterior", left)
left.set(title="Three heads in a row", xlabel="chance of heads", ylabel="", ylim=(0, 1.3))
left.legend(ncols=3, loc="upper center", fontsize="small")

lk.fit(lk.Mixture(lk.Normal(), k=2), returns).plot(ax=middle)
middle.set(title="Calm and wild days on the DAX", xlabel="daily return, %", xlim=(-4.5, 4.5))
middle.legend(
    middle.get_legend_handles_labels()[0], ["data", "fit", "wild days", "calm days"], fontsize="small"
)

lk.fit(lk.Mixture(lk.MultivariateNormal(), k=3), bills, nan_policy="omit").plot(ax=right)
right.set(title="Three clusters of penguins", xlabel="bill length, mm", ylabel="bill depth, mm")
right.get_legend().remove()

path = sys.argv[1] if len(sys.argv) > 1 else HERE.parent / "docs" / "picture.png"
figure.savefig(path, dpi=120)
plt.close(figure)
# A palette makes the file a third of the size. Pillow comes with matplotlib.
with Image.open(path) as picture:
    smaller = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
smaller.save(path, optimize=True)
