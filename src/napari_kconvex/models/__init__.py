"""What the image says: the energies that the solver lowers, the mixture, and completion."""
