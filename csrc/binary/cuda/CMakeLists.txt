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

_ninetoothed_command(command)
string(REGEX REPLACE "[][*?]" "[\\0]" package "${PROJECT_SOURCE_DIR}/python/ninetoothed")
set(patterns
    _backends/cuda
    _backends/triton
    _binary_kernels
    _emit
    _frontend
    _specialize
    _symbolic
)
list(TRANSFORM patterns PREPEND "${package}/")
list(TRANSFORM patterns APPEND "/*.py")
file(GLOB_RECURSE generator CONFIGURE_DEPENDS ${patterns})

# The rule's output is a stamp, so that code that comes out the same is not compiled again.
set(code "${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp")
add_custom_command(
    OUTPUT kernels.stamp
    BYPRODUCTS "${code}"
    COMMAND
        ${command} _binary-kernels --output "${code}" --fallback-cache
        "${CMAKE_BINARY_DIR}/ninetoothed_cache" ${NINETOOTHED_CUDA_ARCHITECTURES}
    COMMAND "${CMAKE_COMMAND}" -E touch kernels.stamp
    DEPENDS ${generator}
    COMMENT "Compiling the GPU kernels of the binary operators"
    USES_TERMINAL
    VERBATIM
)
add_custom_target(ninetoothed_binary_kernels DEPENDS kernels.stamp)
add_dependencies(ninetoothed_objects ninetoothed_binary_kernels)

target_sources(ninetoothed_objects PRIVATE "${code}")
set_source_files_properties(
    "${code}"
    TARGET_DIRECTORY ninetoothed_objects
    PROPERTIES GENERATED ON COMPILE_DEFINITIONS "NINETOOTHED_API="
)
