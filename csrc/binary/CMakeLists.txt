# The inner loops, which hold nearly all of the code.
set(loops cpu/comparisons.cpp cpu/conversions.cpp cpu/floats.cpp cpu/integers.cpp)

target_sources(
    ninetoothed_objects
    PRIVATE
        ${loops}
        calculate.cpp
        cpu/copy.cpp
        cpu/device.cpp
        cpu/kernel.cpp
        cpu/schedule.cpp
        cpu/streaming.cpp
        cpu/tiles.cpp
        interface.cpp
        plan.cpp
        types.cpp
)

# Without contraction, only an explicit fma is fused. The next two only permit vectorising. The next
# stops GCC from copying each loop for each setting of its options, which gains nothing. Clang would
# warn of each loop that a sanitizer keeps from being vectorised.
set(options
    -ffp-contract=off
    -fno-trapping-math
    -fno-math-errno
    $<$<CXX_COMPILER_ID:GNU>:-fno-unswitch-loops>
    $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>
)
set_source_files_properties(
    ${loops}
    TARGET_DIRECTORY ninetoothed_objects
    PROPERTIES COMPILE_OPTIONS "${options}"
)

add_subdirectory(cuda)
