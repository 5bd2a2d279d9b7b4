cmake_minimum_required(VERSION 3.24...4.5)
project(Launching LANGUAGES C)

find_package(NineToothed REQUIRED)

ninetoothed_add_operator(scale SOURCE scale.py GRID dtype=float16,bfloat16,float32,int64)

if(WITH_GPU_OPERATORS)
    ninetoothed_add_operator(
        gpu
        NAME older
        SOURCE scale.py
        GRID dtype=float32
        BACKENDS cuda
        CUDA_ARCHITECTURES 80
    )
    ninetoothed_add_operator(gpu NAME product SOURCE product.py GRID dtype=float16 BACKENDS cuda)
endif()
