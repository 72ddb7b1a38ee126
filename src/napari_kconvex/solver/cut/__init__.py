"""One binary cut problem, and the two engines that solve it."""
