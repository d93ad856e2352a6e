"""Made-up tables ruled by thresholds, interactions and irrelevant columns, where trees are at their best."""

import itertools

import numpy as np
import polars as pl


def table(numbers, target, **categories):
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(numbers.T)} | categories | {"y": target})


def flipped(rng, truth, rate):
    return np.where(truth ^ (rng.random(len(truth)) < rate), "in", "out")


def exclusive_or(rng):
    x = rng.normal(size=(3000, 12))
    return table(x, flipped(rng, (x[:, 0] > 0.3) ^ (x[:, 1] > -0.2), 0.05))


def chessboard(rng):
    x = rng.random((4500, 6))
    return table(x, flipped(rng, (x[:, :2] * 4).astype(int).sum(axis=1) % 2 == 0, 0.03))


def rules(rng):
    x = rng.lognormal(size=(6000, 15))
    region = rng.choice(list("abcdefgh"), len(x))
    first = (x[:, 0] > 1.5) & (x[:, 1] < 1)
    second = np.isin(region, list("bce")) & (x[:, 2] > 0.8)
    third = (x[:, 3] < 0.5) & (x[:, 4] > 0.7) & (x[:, 5] < 2)
    return table(x, flipped(rng, first | second | third, 0.03), region=region)


def random_tree(rng):
    x = rng.random((6000, 14))
    leaf = np.zeros(len(x), int)
    for depth in range(5):
        columns, cuts = rng.integers(8, size=2**depth), rng.uniform(0.3, 0.7, 2**depth)
        leaf = 2 * leaf + (x[np.arange(len(x)), columns[leaf]] > cuts[leaf])
    labels = np.where(rng.random(len(x)) < 0.05, rng.integers(4, size=len(x)), rng.integers(4, size=32)[leaf])
    return table(x, np.array(list("pqrs"))[labels])


def noughts_and_crosses(rng):
    boards = rng.permuted(np.tile(list("xxxxooo__"), (1200, 1)), axis=1).reshape(-1, 3, 3)
    crosses = boards == "x"
    lines = [*crosses.transpose(1, 0, 2), *crosses.transpose(2, 0, 1)]
    lines += [side.diagonal(axis1=1, axis2=2) for side in (crosses, crosses[:, ::-1])]
    won = np.any([line.all(axis=1) for line in lines], axis=0)
    squares = {f"c{j}": square for j, square in enumerate(boards.reshape(-1, 9).T)}
    return table(np.empty((0, 0)), flipped(rng, won, 0.01), **squares)


def grades(rng):
    levels = np.array(list(itertools.product(range(4), range(4), range(4), range(3), range(3), range(3))))
    cost, comfort = levels[:, 0] + levels[:, 1], np.minimum(levels[:, 2], 2) + levels[:, 4]
    score = np.minimum(levels[:, 3], 1) * np.minimum(levels[:, 5], 2) * (6 - cost + comfort)
    named = {f"c{j}": rng.permutation(list("klmn"))[column] for j, column in enumerate(levels.T)}
    return table(np.empty((0, 0)), np.array(list("DCBA"))[np.digitize(score, [5, 11, 15])], **named)


def many_irrelevant(rng):
    x = rng.normal(size=(2000, 60))
    return table(x, flipped(rng, x[:, 0] * x[:, 1] + np.abs(x[:, 2]) + 0.5 * x[:, 3] > 0.8, 0.03))


def friedman(rng):
    x = rng.random((3000, 15))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return table(x, y + rng.normal(size=len(x)))


def tariff(rng):
    x = rng.random((5000, 12))
    plan = rng.integers(6, size=len(x))
    y = rng.normal(size=6)[plan] * 6 * x[:, 0] + 5 * (x[:, 1] > 0.62) * (x[:, 2] > 0.35) + 3 * (x[:, 3] < 0.17)
    return table(x, y + rng.normal(0, 0.5, len(x)), plan=np.array(list("uvwxyz"))[plan])


def shops(rng):
    x = rng.normal(size=(6000, 6))
    shop = rng.zipf(1.3, len(x)) % 300
    y = np.exp(rng.normal(0, 0.5, 300)[shop] + 0.4 * x[:, 0] * (x[:, 1] > 0) + rng.normal(0, 0.15, len(x)))
    return table(x, y, shop=np.char.add("s", shop.astype(str)))


CLASSIFY = (exclusive_or, chessboard, rules, random_tree, noughts_and_crosses, grades, many_irrelevant)
REGRESS = (friedman, tariff, shops)


def tables():
    """Each table's name, rows, target and task."""
    for make in CLASSIFY + REGRESS:
        yield make.__name__, make(np.random.default_rng(0)), "y", "classify" if make in CLASSIFY else "regress"
