set(NINETOOTHED_CUDA_ARCHITECTURES
    "80;90"
    CACHE STRING
    "The GPUs that the binary operators are built for; OFF needs no Python and builds for none"
)

target_sources(ninetoothed_objects PRIVATE device.cpp number.cpp)

if(NOT NINETOOTHED_CUDA_ARCHITECTURES)
    target_sources(ninetoothed_objects PRIVATE no_kernels.cpp)
    return()
endif()

# The whole package, since no shorter list of what the generator imports would stay true.
_ninetoothed_escape_glob(package "${PROJECT_SOURCE_DIR}/python/ninetoothed")
file(GLOB_RECURSE generator CONFIGURE_DEPENDS "${package}/*.py")

set(code "${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp")
_ninetoothed_add_kernels_target(
    ninetoothed_binary_kernels
    STAMP "${CMAKE_CURRENT_BINARY_DIR}/kernels.stamp"
    OUTPUTS "${code}"
    ARGUMENTS _binary-kernels --output "${code}" ${NINETOOTHED_CUDA_ARCHITECTURES}
    DEPENDS ${generator}
    COMMENT "Compiling the GPU kernels of the binary operators"
)
add_dependencies(ninetoothed_objects ninetoothed_binary_kernels)

target_sources(ninetoothed_objects PRIVATE "${code}")
set_source_files_properties(
    "${code}"
    TARGET_DIRECTORY ninetoothed_objects
    PROPERTIES GENERATED ON COMPILE_DEFINITIONS "NINETOOTHED_API="
)
