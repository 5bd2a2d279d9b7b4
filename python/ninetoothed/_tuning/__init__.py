"""Choosing the fastest of several candidates, and keeping the choice.

A candidate is one setting of the parameters that change only speed. `tuner` compares and times
candidates for all four of its users: `just_in_time`, `build`, `tune_command` and `AutoTuner`.
The fastest candidate is the winner, and `store` keeps it.
"""
