cmake_minimum_required(VERSION 3.24...4.5)
project(Blend VERSION 1.0 LANGUAGES C)

find_package(NineToothed REQUIRED)

ninetoothed_add_operator(lerp SOURCE lerp.py GRID ndim=1..2 dtype=float32)
ninetoothed_add_operator(relu MODULE ninetoothed.kernels.relu GRID ndim=1..2 dtype=float32 STATIC)

ninetoothed_install(TARGETS lerp relu EXPORT Blend)
