find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

include(Extension.cmake)
set_target_properties(ninetoothed_extension PROPERTIES EXCLUDE_FROM_ALL OFF)
install(TARGETS ninetoothed_extension ARCHIVE DESTINATION lib)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS module.cpp)
target_sources(
    _native
    PRIVATE
        binary.cpp
        binary_scalar.cpp
        dispatcher.cpp
        launcher.cpp
        $<TARGET_OBJECTS:ninetoothed_calls>
)
target_include_directories(_native PRIVATE ..)
target_link_libraries(_native PRIVATE NineToothed::runtime)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _native LIBRARY DESTINATION .)
