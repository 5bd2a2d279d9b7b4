cmake_minimum_required(VERSION 3.24...4.5)
project(Activations LANGUAGES C)

find_package(NineToothed REQUIRED)

ninetoothed_add_operator(leaky_relu SOURCE kernels/leaky_relu.py GRID ndim=1..3 dtype=float32)

ninetoothed_add_python_module(_operators OPERATORS leaky_relu)
install(TARGETS _operators LIBRARY DESTINATION activations)
