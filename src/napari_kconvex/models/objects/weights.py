"""The weights of an object's energy and of its corrections. `benchmarks/ablation.py` shows what each term earns.

Lengths are in object radii R, and intensities in standard deviations within the strokes. A triple is for images of 1,
2 and 3 axes. Unary terms are potentials: positive favours the object.
"""

from typing import NamedTuple


class ObjectWeights(NamedTuple):
    """The energy is `outline * weighted area of the outline - sum over the object of the unary term`, where

        unary = log_odds * appearance + geodesic * (ratio term + size term + consensus term - bias).

    The geodesic terms read a and b, the geodesic distances to the strokes and to the background seeds.
    """

    log_odds: float = 0.35
    """The weight of the appearance's log odds."""
    unseen: float = 0.4
    """The share of the background that its seeds do not represent."""
    geodesic: float = 1.0
    """The weight of all geodesic terms together."""
    ratio: float = 5.0
    """The weight of the distance ratio (b - a) / (b + a)."""
    background_distance: tuple[float, float] = (3.0, 4.5)
    """b with no background seeds, and its cap. Uncapped, a click in the air would leave the body to the strokes."""
    size: float = 8.0
    """The weight of the size prior, which is positive up to `extent` from the strokes."""
    extent: float = 2.9
    """The geodesic distance from the strokes to which an object usually extends."""
    stretches: tuple[float, ...] = (1, 1.4, 0.7, 2, 0.5, 2.8, 4, 8)
    """The multiples of `extent` that are tried, in order, until the outline runs along edges."""
    stretch_cost: float = 0.08
    """What a doubling or halving adds to the share of outline without an edge. A long extent always ends at one."""
    unsupported: tuple[float, ...] = (0.12, 0.12, 0.35)
    """The share of an outline that may lack an edge. A surface meets more neighbours than a line does."""
    no_outline: float = 0.45
    """If a greater share always lacks one, the object is taken to be larger than the window."""
    consensus: float = 6.0
    """The weight of the first two terms diffused within even tissue, which carries thin lobes and outvotes leaks."""
    consensus_length: float = 0.7
    """How far they are diffused."""
    consensus_edge: float = 0.15
    """The change of intensity that stops that diffusion."""
    bias: float = 0.2
    """A cost of every voxel."""
    denoising: float = 2.5
    """Changes of intensity below this are smoothed away before paths are measured."""
    similar: float = 2.0
    """A clearly bounded region within this many deviations of the strokes counts as seeded."""

    outline: tuple[float, ...] = (1.5, 1.5, 1.5)
    """The cost of an outline of area R^2 with no edge under it, at a smoothness of 1."""
    edge: float = 0.9
    """The change of intensity between neighbours that is an edge; see `Contrast`."""
    edge_per_length: float = 1.0
    """The power of a step's length by which that change is divided: 1 for slopes, 0 for differences."""
    lorentzian: bool = True
    """Whether edge weights fall as a Lorentzian, and not as a Gaussian."""
    blur: float = 0.012
    """The least blur of the image, without which an outline follows every jag that noise makes."""
    sharpening: int = 3
    """The most voxels over which a blurred edge is turned into a step. Within that, it is R / 50."""

    theta: float = 70.0
    """The default angle of a hedgehog, in degrees."""
    whole_window: bool = False
    """Whether to solve over the whole region of interest, and not only round the positive geodesic term."""


PRESETS = {
    "tuned": ObjectWeights(),
    # The outline's weights equal the paper's lambda of 1 at pixels of R / 24.
    "paper": ObjectWeights(
        log_odds=1.0,
        unseen=0.05,
        geodesic=0.0,
        outline=(0.1, 0.1, 0.25),
        edge=1.5 * 2**0.5,
        edge_per_length=0.0,
        lorentzian=False,
        blur=0.0,
        sharpening=0,
        theta=20.0,
        whole_window=True,
    ),
}
"""By the `energy` setting."""


class CorrectionWeights(NamedTuple):
    """The unary term of the error round a correction's mark. `depth` is the mark's distance from the outline."""

    mark: float
    """The term at the mark itself."""
    core: float
    """The radius, in depths, of the ball round the mark that is most likely error too."""
    core_bonus: float = 1.5
    """What is added within that ball."""
    object_unary: float = 0.45
    """The weight of the object's own unary term, where that is against the correction."""
    overruled: float = 4.0
    """The most that this may count at the mark."""
    euclidean: float = 2.0
    """The cost of log(1 + distance from the mark / depth)."""
    geodesic: float = 3.5
    """The cost of log(1 + geodesic distance from the mark)."""
    correct_path: float = 10.0
    """The extra cost of a path, per length, through what is already right."""
    unlike: float = 0.8
    """The reward for each deviation, up to 6, from the object's intensity. Errors are often vessels and the like."""
    off_outline: float = 2.0
    """The cost of each depth, up to 3, from the present outline."""
    opposed: float = 3.0
    """The least cost of a voxel that is geodesically nearer to a seed of the other kind."""
    unsupported: float = 0.7
    """The term is lowered until the error is small, or less than this share of its outline lacks an edge."""
    smoothness: float = 0.3
    """The share of the object's smoothness that is kept. Errors are the thin things that smoothing lost."""


CORRECTIONS = {True: CorrectionWeights(mark=13.2, core=0), False: CorrectionWeights(mark=8.5, core=1)}
"""By whether the mark includes. Misses are long lobes; leaks have no clear end, and are marked in their middle."""
