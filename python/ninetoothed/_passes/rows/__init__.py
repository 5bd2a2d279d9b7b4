"""Variants that hold a whole row in registers, in pieces that suit its length and alignment.

If a body only works on a row lane by lane, and reduces it with `sum`, `max` or `min`, it cannot
tell which lane holds which element. So we are free to choose:

- the 16-byte-aligned middle of the row goes in one or two blocks, with wide accesses;
- its two ragged ends share one small block;
- the padding, whose lanes all hold one value, is one lane that counts as many;
- loops over the blocks of the row, if they only accumulate and store, become a single turn.

`analysis` proves that the body is such, `geometry` finds the row in each array, and `pieces`
copies each operation once for each piece.
"""
