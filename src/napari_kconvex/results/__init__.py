"""What a job returns, and how it is measured and scored."""
