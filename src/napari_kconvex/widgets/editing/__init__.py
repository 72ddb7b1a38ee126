"""What the object widget and the cells widget share: a session that follows the layers, and its panels."""
