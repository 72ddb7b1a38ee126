"""How much each pixel looks like the object."""
