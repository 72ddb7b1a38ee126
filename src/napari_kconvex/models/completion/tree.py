"""A decision tree as plain data: grown by scikit-learn, then applied and printed without it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_DEPTH = 16
PRUNINGS = (0.03, 0.01, 0.004, 0.0015)
FOLDS = 4


@dataclass(frozen=True)
class Leaf:
    """A class, and the share of the training objects here that have it."""

    name: str
    probability: float


@dataclass(frozen=True)
class Split:
    """Objects whose `measure` is at most `threshold` go `low`, the others `high`."""

    measure: str
    threshold: float
    low: "Split | Leaf"
    high: "Split | Leaf"


@dataclass(frozen=True)
class Tree:
    """A tree for objects of `ndim` dimensions.

    Attributes
    ----------
    units
        Those of the sizes that it asks for; None if it asks for none.
    accuracy
        The share of the training objects that cross-validation recognised; None if there were too few.
    """

    root: Split | Leaf
    ndim: int
    units: str | None
    accuracy: float | None


def leaf_of(node: Split | Leaf, measures: Mapping[str, float]) -> Leaf:
    while isinstance(node, Split):
        node = node.low if measures[node.measure] <= node.threshold else node.high
    return node


def nodes_of(node: Split | Leaf) -> Iterator[Split | Leaf]:
    yield node
    if isinstance(node, Split):
        yield from nodes_of(node.low)
        yield from nodes_of(node.high)


def rules_of(node: Split | Leaf, indent: str = "") -> list[str]:
    """Return the tree as the lines of nested if and else."""
    if isinstance(node, Leaf):
        return [f"{indent}{node.name} ({node.probability:.0%})"]
    low, high = (rules_of(side, indent + "  ") for side in (node.low, node.high))
    return [f"{indent}if {node.measure} <= {node.threshold:g}:", *low, f"{indent}else:", *high]


def grow(
    rows: list[dict[str, float]], names: list[str], objects: np.ndarray, weights: np.ndarray, max_depth: int
) -> tuple[Split | Leaf, float | None]:
    """Return the tree that gives rows of measures their class `names`, and its cross-validated accuracy.

    `objects` numbers the object that each row is a view of, its first row being the object as it was seen. The tree is
    pruned as far as cross-validation allows, in which all views of an object are held out together.
    """
    from sklearn.tree import DecisionTreeClassifier

    measures, table = list(rows[0]), np.array([list(row.values()) for row in rows])
    # scikit-learn works in single precision and takes values within 1e-7 for equal, whatever their unit.
    scales = np.abs(table).max(axis=0) + 1e-300
    table, classes = table / scales, np.array(names)

    def fitted(used: np.ndarray, pruning: float) -> Any:
        tree = DecisionTreeClassifier(criterion="entropy", max_depth=max_depth, ccp_alpha=pruning, random_state=0)
        return tree.fit(table[used], classes[used], sample_weight=weights[used])

    firsts = np.unique(objects, return_index=True)[1]
    counts = np.unique(classes[firsts], return_counts=True)[1]
    # Without cross-validation the rarest class must survive the pruning; splitting it off gains at least its share.
    pruning, accuracy = min(PRUNINGS[1], counts.min() / counts.sum()), None
    if np.count_nonzero(counts > 1) > 1 and (counts.min() > 1 or len(firsts) >= 50):
        folds = (np.argsort(np.argsort(classes[firsts], kind="stable")) % FOLDS)[objects]
        right = np.zeros((len(PRUNINGS), len(table)), bool)
        for hits, candidate in zip(right, PRUNINGS, strict=True):
            for fold in np.unique(folds):
                held = folds == fold
                hits[held] = fitted(~held, candidate).predict(table[held]) == classes[held]
        scores = right @ weights / weights.sum()
        best = int(np.argmax(scores >= scores.max() - 0.002))
        pruning, accuracy = PRUNINGS[best], float(right[best, firsts].mean())
    tree = fitted(np.ones(len(table), bool), pruning)

    def plain(node: int) -> Split | Leaf:
        inner = tree.tree_
        shares = inner.value[node, 0] / inner.value[node, 0].sum()
        leaf = Leaf(str(tree.classes_[shares.argmax()]), round(float(shares.max()), 3))
        if inner.children_left[node] < 0:
            return leaf
        low, high, column = plain(inner.children_left[node]), plain(inner.children_right[node]), inner.feature[node]
        if isinstance(low, Leaf) and isinstance(high, Leaf) and low.name == high.name:
            return leaf
        return Split(measures[column], float(f"{inner.threshold[node] * scales[column]:.5g}"), low, high)

    return plain(0), accuracy
