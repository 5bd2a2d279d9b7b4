option(NINETOOTHED_LIBFUZZER "Link the fuzzers with libFuzzer, as scripts/fuzz does" OFF)

add_library(fuzz_support OBJECT gpu.cpp numbers.cpp operand.cpp)
target_link_libraries(fuzz_support PUBLIC NineToothed::runtime cuda_stand_in)
# The references must round after each operation.
target_compile_options(fuzz_support PUBLIC -ffp-contract=off)
if(NINETOOTHED_LIBFUZZER)
    # Neither the references nor the inner loops should steer the search, or be slowed by it.
    set(unguided -fno-sanitize=fuzzer-no-link)
    target_compile_options(fuzz_support PUBLIC ${unguided})
    foreach(loops IN ITEMS comparisons conversions floats integers)
        set_property(
            SOURCE
                ${PROJECT_SOURCE_DIR}/csrc/binary/cpu/${loops}.cpp
                TARGET_DIRECTORY
                ninetoothed_objects
            APPEND
            PROPERTY COMPILE_OPTIONS ${unguided}
        )
    endforeach()
    target_link_options(fuzz_support PUBLIC -fsanitize=fuzzer)
else()
    target_sources(fuzz_support PRIVATE seeded.cpp)
endif()

# add_fuzzer(<name> <inputs under ctest> <source>...)
function(add_fuzzer name count)
    add_executable(fuzz_${name} fuzz_${name}.cpp ${ARGN})
    target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
    if(NOT NINETOOTHED_LIBFUZZER)
        add_test(NAME fuzz.${name} COMMAND fuzz_${name} ${count})
        set_tests_properties(
            fuzz.${name}
            PROPERTIES ENVIRONMENT "OMP_NUM_THREADS=3;OMP_WAIT_POLICY=passive"
        )
    endif()
endfunction()

add_fuzzer(binary 6000 binary_reference.cpp)
add_fuzzer(operator 3000 subjects.cpp)

# The CPU runs what the generator makes today. The GPU's half has the records in ../records.
ninetoothed_add_operator(
    fuzzed_operators
    NAME scale
    SOURCE operators.py
    PREMAKE scale
    GRID ndim=3 dtype=float32
    BACKENDS cpu
)
if(NINETOOTHED_LIBFUZZER)
    ninetoothed_add_operator(
        fuzzed_operators
        NAME scale_in_steps
        SOURCE operators.py
        PREMAKE scale_in_steps
        GRID ndim=3 dtype=float32
        BACKENDS cpu
    )
    ninetoothed_add_operator(
        fuzzed_operators
        NAME blend
        SOURCE operators.py
        PREMAKE blend
        GRID ndim=2 dtype=float16,float32
        BACKENDS cpu
        BROADCAST
    )
    ninetoothed_add_operator(
        fuzzed_operators
        NAME matmul
        MODULE ninetoothed.kernels.matmul
        GRID dtype=float16 block_size_m=128
        BACKENDS cpu
    )
endif()
target_link_libraries(fuzz_operator PRIVATE fuzzed_operators)
