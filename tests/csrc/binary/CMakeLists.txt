function(add_binary_test_program name source)
    add_executable(test_binary_${name} ${source})
    target_link_libraries(test_binary_${name} PRIVATE NineToothed::runtime)
endfunction()

add_binary_test_program(interface test_interface.c)
add_binary_test_program(layouts test_layouts.cpp)

foreach(name IN ITEMS interface)
    add_test(NAME binary.${name} COMMAND test_binary_${name})
endforeach()

foreach(name IN ITEMS layouts)
    foreach(level IN ITEMS baseline avx2 avx512)
        add_test(NAME binary.${name}.${level} COMMAND test_binary_${name})
        set_tests_properties(
            binary.${name}.${level}
            PROPERTIES
                ENVIRONMENT "NINETOOTHED_CPU_LEVEL=${level};OMP_NUM_THREADS=3"
                SKIP_RETURN_CODE 77
        )
    endforeach()
endforeach()
