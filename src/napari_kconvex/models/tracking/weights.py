"""The numbers of the linker. Lengths are in typical cell diameters, and costs are negative natural logarithms.

They are odds that were reasoned out and then tried on generated movies; none is fitted to a recorded movie.
"""

SPEEDS = (0.015, 0.04, 0.1, 0.25, 0.6)
"""The deviation of a step along one axis, a frame."""
PERSISTENCES = (0.0, 0.8, 0.97, 0.997)
"""The correlation of a step with the next."""
JITTERS = (0.015, 0.05, 0.12)
"""The deviation of a measured centre from the true one."""
WINDOW = 6
"""How many positions on each side of a link say how the cell moves."""
JUMP_ODDS, JUMP = 0.01, 0.5
"""How often a step fits no motion so far, and its deviation then."""
REACH = 2.0
"""The longest step from where a cell was, or from where it was heading."""

LEAST_CHANGE = 0.06
"""The least deviation that is assumed for the logarithm of a cell's size or contrast, from frame to frame."""

SURE_MARGIN, SURE_COST, SURE_LOOK = 2.5, 7.0, 4.0
"""A link needs no second look if it beats its rivals by this margin, and its whole cost and that of looks are below."""

APPEAR, AT_BORDER = 7.0, 2.5
"""The cost of a track that starts or ends within the movie, and of one that does so at the image's edge."""
SPURIOUS, FRAGMENT = 4.0, 0.8
"""The cost, a frame, of rejecting a found cell: for no reason, or as a poor outline of one cell that passes there.

As a clump of several that pass there, it costs nothing.
"""
MISSED, HIDDEN, FADED = 1.5, 0.3, 0.8
"""The cost, a frame, of a cell that is not found: in the open, in a clump, or while it divides."""
CLUMP, MERGE = 1.4, 3.0
"""How much more light than one cell a clump has at the least, and the cost of staying in one to the movie's end."""
LONGEST_HIDDEN = 100
"""The most frames for which a cell is followed inside a clump."""

DIVIDE = 6.0
DAUGHTER_SIZE, DAUGHTER_SPREAD, SISTER_SPREAD = 0.55, 0.4, 0.3
"""A daughter's size as a share of her mother's, the deviation of its logarithm, and that of sisters' looks."""
DAUGHTER_OFFSET, DAUGHTER_DISTANCE = 0.4, 1.0
"""The deviation of the daughters' midpoint from the mother, and of one daughter from the other."""
SHORTEST_CYCLE = 5
"""A daughter does not divide again within this many frames."""
