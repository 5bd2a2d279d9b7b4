find_package(NineToothed REQUIRED)

set(CMAKE_CUDA_ARCHITECTURES "80-real;90a")
ninetoothed_add_operator(
    operators
    NAME strict
    MODULE operators.double
    PYTHON_PATH ../library
    PREMAKE premake_double
)
