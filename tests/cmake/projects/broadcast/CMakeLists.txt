cmake_minimum_required(VERSION 3.24)
project(Broadcast LANGUAGES C)

find_package(NineToothed REQUIRED)
ninetoothed_add_operator(
    activate
    SOURCE activate.py
    GRID ndim=1,2 dtype=float32
    CUDA_ARCHITECTURES 80
    BROADCAST
)

add_executable(main main.c)
target_link_libraries(main PRIVATE activate)
