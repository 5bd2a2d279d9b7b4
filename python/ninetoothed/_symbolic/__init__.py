"""Integer expressions, their bounds, and the user-facing Symbol."""
