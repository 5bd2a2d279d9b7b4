cmake_minimum_required(VERSION 3.24...4.5)
project(CallOverhead LANGUAGES C)

find_package(NineToothed REQUIRED)

ninetoothed_add_operator(add SOURCE add.py GRID ndim=1..3 dtype=float32)
ninetoothed_add_operator(
    add
    NAME steps
    SOURCE add.py
    PREMAKE in_steps
    GRID steps=1,5 through_scratch=false,true
)

add_library(loops MODULE loops.c)
target_link_libraries(loops PRIVATE add)
