"""The intermediate representation (IR) of a kernel's body.

A body is a block of operations. Each value is assigned once, and has a dtype and a shape. Branches
and loops are operations too: they hold blocks, and list the values that pass in and out of them.
"""
