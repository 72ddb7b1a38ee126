"""Star-convex polygons, fitted along rays."""
