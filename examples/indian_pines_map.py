"""Classify the Indian Pines scene with a relevance vector machine, and draw the map.

python examples/indian_pines_map.py cube.npy ground_truth.npy map.png

The scene is by Baumgardner, Biehl and Landgrebe of Purdue University (CC BY 3.0).
`tensorly.datasets.load_indian_pines` has both arrays: 145 × 145 × 200 bands, and 145 × 145 classes.
"""

import argparse
import time

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from sklearn.model_selection import train_test_split

from javelina import RVC

CROPS = {
    2: "Corn, no till",
    3: "Corn, minimum till",
    5: "Grass and pasture",
    6: "Grass and trees",
    8: "Hay",
    10: "Soybean, no till",
    11: "Soybean, minimum till",
    12: "Soybean, clean",
    14: "Woods",
}


def draw(truth, predicted, confidence, deviation, path):
    figure = Figure(figsize=(17, 4.6), layout="constrained")
    left, middle, right, last = figure.subplots(1, 4, subplot_kw={"xticks": [], "yticks": []})
    unlabelled = ~np.isin(truth, list(CROPS))
    for axes, title, classes in [(left, "Ground truth", truth), (middle, "RVC", predicted)]:
        colours = np.ma.array(np.searchsorted(list(CROPS), classes), mask=unlabelled)
        axes.imshow(colours, cmap="tab10", vmin=-0.5, vmax=9.5, interpolation="nearest")
        axes.set_title(title)
    figure.colorbar(right.imshow(np.ma.array(confidence, mask=unlabelled), vmax=1))
    right.set_title("Probability of the chosen class")
    figure.colorbar(last.imshow(deviation, cmap="magma"))
    last.set_title("Deviation of its score, unlabelled ground included")
    legend = [Patch(color=f"C{index}", label=crop) for index, crop in enumerate(CROPS.values())]
    figure.legend(handles=legend, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description="Classify Indian Pines and draw the map.")
    for name in ("cube", "ground_truth", "picture"):
        parser.add_argument(name)
    arguments = parser.parse_args()

    truth = np.load(arguments.ground_truth)
    X, y = np.log(np.load(arguments.cube).reshape(truth.size, -1).astype(float)), truth.ravel()
    pixels = np.flatnonzero(np.isin(y, list(CROPS)))
    train, test = train_test_split(pixels, train_size=4244, stratify=y[pixels], random_state=0)

    start = time.perf_counter()
    model = RVC(class_weight="balanced").fit(X[train], y[train])
    print(f"{len(model.relevance_)} relevance vectors in {time.perf_counter() - start:.1f} s")
    print(f"Accuracy on {len(test):,} other pixels: {model.score(X[test], y[test]):.1%}")

    probabilities = model.predict_proba(X).reshape(*truth.shape, -1)
    predicted = model.classes_[probabilities.argmax(axis=2)]
    scores, std = model.decision_function(X, return_std=True)
    deviation = std[np.arange(len(X)), scores.argmax(axis=1)].reshape(truth.shape)
    draw(truth, predicted, probabilities.max(axis=2), deviation, arguments.picture)


if __name__ == "__main__":
    main()
