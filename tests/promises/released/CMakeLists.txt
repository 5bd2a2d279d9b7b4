# The first release builds this project, so it may use nothing that came later.
cmake_minimum_required(VERSION 3.24)
project(Released LANGUAGES C)

find_package(NineToothed REQUIRED)
set(CMAKE_CUDA_ARCHITECTURES 90)

ninetoothed_add_operator(
    tuned
    NAME accumulate
    SOURCE their_operators.py
    GRID dtype=float32 block_size=1,1024
    TUNE block_size
    TUNING_FILE tuning.json
    TUNING_SHAPES 4096 100000
)
ninetoothed_add_operator(
    tuned
    NAME matmul
    MODULE ninetoothed.kernels.matmul
    GRID dtype=float32
    TUNING_FILE tuning.json
    TUNING_SHAPES m=96,n=96,k=96
    BACKENDS cpu
)

ninetoothed_add_operator(others NAME softmax MODULE ninetoothed.kernels.softmax GRID ndim=2 dtype=float32)
ninetoothed_add_operator(
    others
    NAME swiglu
    MODULE ninetoothed.kernels.swiglu
    GRID ndim=2 dtype=float32
    BROADCAST
    BACKENDS cpu
)
ninetoothed_add_operator(
    others
    NAME half_matmul
    MODULE ninetoothed.kernels.matmul
    GRID dtype=float16 block_size_m=128 block_size_n=256 block_size_k=32
    BACKENDS cuda
)

add_executable(main main.c)
target_link_libraries(main PRIVATE tuned others)
