"""Counts a binarised network's adversarial inputs, after Baluta, Shen, Shinde, Meel and Saxena.

The network classifies bars as horizontal or vertical in 4 x 4 pixels. Its weights and activations are -1
or 1, so each neuron is a cardinality constraint, and the model count is projected on the pixels.
"""

import itertools
import sys

import numpy as np
from pysat.card import CardEnc
from pysat.formula import IDPool

from portfolio.client import Client

IMAGE_SIDE, HIDDEN_NEURONS = 4, 7
PIXEL_COUNT = IMAGE_SIDE * IMAGE_SIDE


def classify_images(network, images):
    for weights, thresholds in network:
        images = np.where(images @ weights >= thresholds, 1, -1)
    return images[:, 0]


def train_network(rng):
    """Train by hill climbing on bar images with 3% pixel noise."""
    bar_images = np.repeat(2 * np.eye(IMAGE_SIDE, dtype=int)[:, :, None] - 1, IMAGE_SIDE, axis=2)
    clean_images = np.concatenate([bar_images, bar_images.transpose(0, 2, 1)]).reshape(-1, PIXEL_COUNT)
    images = np.tile(clean_images, (20, 1)) * rng.choice(
        [1, -1], (20 * len(clean_images), PIXEL_COUNT), p=[0.97, 0.03]
    )
    labels = np.tile(np.repeat([1, -1], IMAGE_SIDE), 20)
    network = [
        (rng.choice([-1, 1], shape), np.zeros(shape[1], int))
        for shape in ((PIXEL_COUNT, HIDDEN_NEURONS), (HIDDEN_NEURONS, 1))
    ]
    best_accuracy = 0.0
    for _ in range(5000):
        candidate = [
            (
                weights * rng.choice([1, -1], weights.shape, p=[0.98, 0.02]),
                thresholds + rng.choice([-2, 0, 2], thresholds.shape, p=[0.05, 0.9, 0.05]),
            )
            for weights, thresholds in network
        ]
        if (accuracy := (classify_images(candidate, images) == labels).mean()) >= best_accuracy:
            network, best_accuracy = candidate, accuracy
    return network, clean_images[1], labels[1], best_accuracy


def encode_misclassification(network, image, label, radius):
    """Return clauses whose models are the images within Hamming distance `radius` not classified `label`."""
    pool, signals = IDPool(start_from=PIXEL_COUNT + 1), np.arange(1, PIXEL_COUNT + 1)

    def encode_at_least(literals, min_count):
        if not 0 < min_count <= len(literals):
            return [[]] * int(min_count > 0)
        return CardEnc.atleast(literals.tolist(), int(min_count), vpool=pool).clauses

    clauses = encode_at_least(signals * image, PIXEL_COUNT - radius)
    for layer, (weights, thresholds) in enumerate(network):
        neurons = np.array([pool.id((layer, index)) for index in range(len(thresholds))])
        for neuron, neuron_weights, threshold in zip(neurons.tolist(), weights.T, thresholds, strict=True):
            # If a of the n inputs equal their weights, the weighted sum is 2a - n.
            min_agreeing = (threshold + len(neuron_weights) + 1) // 2
            clauses += [
                [-neuron, *clause] for clause in encode_at_least(signals * neuron_weights, min_agreeing)
            ]
            clauses += [
                [neuron, *clause]
                for clause in encode_at_least(
                    -signals * neuron_weights, len(neuron_weights) - min_agreeing + 1
                )
            ]
        signals = neurons
    return [*clauses, [int(-label * signals[0])]]


def enumerate_neighbours(image, radius):
    flip_sets = (
        flipped_pixels
        for flip_count in range(radius + 1)
        for flipped_pixels in itertools.combinations(range(PIXEL_COUNT), flip_count)
    )
    return np.array(
        [np.where(np.isin(range(PIXEL_COUNT), flipped_pixels), -image, image) for flipped_pixels in flip_sets]
    )


def main(radii):
    network, image, label, accuracy = train_network(np.random.default_rng(0))
    print(f"Training accuracy: {accuracy:.0%}")
    print("flips  images  brute force  exact count  estimate")
    with Client() as client:
        for radius in radii:
            nearby_images, clauses = (
                enumerate_neighbours(image, radius),
                encode_misclassification(network, image, label, radius),
            )
            misclassified_count, pixels = (
                (classify_images(network, nearby_images) != label).sum(),
                range(1, PIXEL_COUNT + 1),
            )
            exact_result = client.count(clauses, projection=pixels, timeout=120)
            approx_result = client.count(
                clauses, projection=pixels, epsilon=0.8, engines=["approxmc"], timeout=120
            )
            print(
                f"{radius:5} {len(nearby_images):7} {misclassified_count:12} "
                f"{exact_result.count!s:>12} {approx_result.count!s:>9}"
            )


if __name__ == "__main__":
    main([*map(int, sys.argv[1:])] or [1, 2, 3, 4, 5])
