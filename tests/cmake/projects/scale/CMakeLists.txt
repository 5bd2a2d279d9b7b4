cmake_minimum_required(VERSION 3.24)
project(Scale LANGUAGES C)

find_package(NineToothed REQUIRED)

set(OPTIONS BACKENDS cpu CACHE STRING "More arguments for the operator")
ninetoothed_add_operator(scale SOURCE scale.py DEPENDS shift.txt ${OPTIONS})

add_executable(main main.c)
target_link_libraries(main PRIVATE scale)
