"""k-convexity: shape priors, the moves that keep to them, and the cut that makes a move."""
