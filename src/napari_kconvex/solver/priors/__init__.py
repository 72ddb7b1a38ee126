"""Shape priors: what one part may look like."""
