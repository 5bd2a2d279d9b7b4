"""Where winners are kept.

A `tuning_file` and a `build_table` are the user's: they are committed and edited, so one that
cannot be read is an error, and is left as it is. Damage to the `cache` only costs timing again.
"""

from __future__ import annotations

from ninetoothed._errors import UserError


def unreadable(problem: str) -> UserError:
    return UserError(
        f"{problem}. Correct it, restore it from version control, or delete it and tune again."
    )


def check_version(path: object, version: int, newest: int) -> None:
    if version > newest:
        raise UserError(
            f"{path} has version {version} of the tuning format, and this NineToothed reads "
            f"version {newest}. Upgrade ninetoothed-cmake."
        )
