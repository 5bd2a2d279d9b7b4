"""The passes, one to a module. `translation` gives their order."""
