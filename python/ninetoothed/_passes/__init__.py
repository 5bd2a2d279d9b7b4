"""Analyses of a body, and the passes that rewrite it. `pipeline` lists the passes in order."""
