"""Functions that applications in other modules call."""

import ninetoothed.language as language

SCALE = 10


def scale_into(source, target):
    result = language.zeros(target.shape, dtype=language.float32)
    target = result + source * SCALE


def increment(counter):
    counter += 1
