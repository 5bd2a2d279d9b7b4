cmake_minimum_required(VERSION 3.24)
project(Tested LANGUAGES C)

find_package(NineToothed REQUIRED)
enable_testing()

ninetoothed_add_operator(right SOURCE operators.py GRID ndim=1..3 dtype=bfloat16 sign=-1 STATIC)
foreach(
    reference
    reference
    in_order
    tight
    too_many
    raises
    misshapen
    absent
)
    ninetoothed_add_test(right REFERENCE ${reference})
endforeach()

# Plain Triton, since the language itself keeps a kernel inside its arrays.
foreach(
    fault
    sound
    wrong
    unwritten
    overrun
    wild
)
    ninetoothed_add_operator(
        faulty
        NAME ${fault}
        SOURCE operators.py
        KERNEL copy
        PREMAKE premake_copy
        GRID FAULT=${fault}
        BACKENDS ${BACKENDS}
    )
    ninetoothed_add_test(faulty NAME ${fault} REFERENCE same)
endforeach()
