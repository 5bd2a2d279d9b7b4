find_package(Threads REQUIRED)

# A program that links it has libcuda.so.1 loaded already, so the runtime finds no other.
add_library(cuda_stand_in SHARED cuda_stand_in.c)
target_link_libraries(cuda_stand_in PUBLIC Threads::Threads)
# An RPATH, unlike a RUNPATH, goes before an LD_LIBRARY_PATH that holds the real driver.
target_link_options(cuda_stand_in INTERFACE LINKER:--disable-new-dtags)
target_compile_definitions(
    cuda_stand_in
    INTERFACE "RECORDS_FOLDER=\"${PROJECT_SOURCE_DIR}/tests/csrc/records\""
)
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

foreach(
    name
    IN
    ITEMS binary cpu cuda record steps
)
    add_executable(test_launcher_${name} test_${name}.cpp)
    target_link_libraries(test_launcher_${name} PRIVATE NineToothed::runtime cuda_stand_in)
endforeach()

if(NINETOOTHED_CUDA_ARCHITECTURES)
    add_test(NAME launcher.binary COMMAND test_launcher_binary)
endif()
add_test(NAME launcher.cuda COMMAND test_launcher_cuda)
add_test(NAME launcher.record COMMAND test_launcher_record)
add_test(NAME launcher.steps COMMAND test_launcher_steps)

set(runtime_libraries "$<TARGET_PROPERTY:ninetoothed_objects,LINK_LIBRARIES>")
target_compile_definitions(
    test_launcher_cpu
    PRIVATE "EXPECTED_THREADS=$<IF:$<IN_LIST:OpenMP::OpenMP_CXX,${runtime_libraries}>,3,1>"
)
foreach(
    level
    IN
    ITEMS baseline avx2 avx512 avx512_vnni avx512_bf16
)
    add_test(NAME launcher.cpu.${level} COMMAND test_launcher_cpu)
    set(environment NINETOOTHED_CPU_LEVEL=${level} OMP_NUM_THREADS=3)
    # One test asks for more memory than there can be.
    list(APPEND environment ASAN_OPTIONS=allocator_may_return_null=1)
    list(APPEND environment TSAN_OPTIONS=allocator_may_return_null=1)
    set_tests_properties(launcher.cpu.${level} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
