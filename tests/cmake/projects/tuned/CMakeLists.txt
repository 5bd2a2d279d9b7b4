cmake_minimum_required(VERSION 3.24)
project(Tuned LANGUAGES C)

find_package(NineToothed REQUIRED)
ninetoothed_add_operator(
    accumulate
    SOURCE accumulate.py
    GRID dtype=float32 block_size=1,1024
    TUNE block_size
    TUNING_FILE "tuning [1].json"
    TUNING_SHAPES 100000 x=4096,alpha=0.5
    BACKENDS cpu
)

add_executable(main main.c)
target_link_libraries(main PRIVATE accumulate)
