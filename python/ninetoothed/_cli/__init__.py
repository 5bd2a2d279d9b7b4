"""The `ninetoothed` command."""
