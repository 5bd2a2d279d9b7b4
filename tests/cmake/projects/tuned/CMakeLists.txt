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

if(STAND_IN)
    add_library(cuda_stand_in SHARED "${STAND_IN}/cuda_stand_in.c")
    target_include_directories(cuda_stand_in PUBLIC "${STAND_IN}")
    set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
    # An RPATH, unlike a RUNPATH, goes before an LD_LIBRARY_PATH that holds the real driver.
    target_link_options(cuda_stand_in INTERFACE LINKER:--disable-new-dtags)
    add_executable(on_gpus on_gpus.c)
    target_link_libraries(on_gpus PRIVATE accumulate cuda_stand_in)
endif()
