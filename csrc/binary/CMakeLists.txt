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

# Without contraction every instruction set rounds alike. The other two only permit vectorising.
set_source_files_properties(
    ${loops}
    TARGET_DIRECTORY ninetoothed_objects
    PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math;-fno-math-errno"
)
