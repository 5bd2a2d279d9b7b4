set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The soname's number. It changes only if the C interface breaks.
set(abi_version 1)
set_property(GLOBAL PROPERTY _NINETOOTHED_ABI_VERSION ${abi_version})
set_property(GLOBAL PROPERTY _NINETOOTHED_VERSION ${PROJECT_VERSION})

find_package(Threads REQUIRED)

# Compiled once, for both the shared and the static runtime. Each folder adds its own sources.
add_library(ninetoothed_objects OBJECT)
target_include_directories(ninetoothed_objects PUBLIC include .)
target_link_libraries(ninetoothed_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(core)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(binary)

add_library(ninetoothed_runtime SHARED)
add_library(NineToothed::runtime ALIAS ninetoothed_runtime)
target_link_libraries(ninetoothed_runtime PRIVATE ninetoothed_objects)
target_include_directories(
    ninetoothed_runtime
    INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>
)
target_link_options(
    ninetoothed_runtime
    PRIVATE
        "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
        # It outlives the plugins that use it, so that it can free what it kept for them.
        "LINKER:-z,nodelete"
)
set_target_properties(
    ninetoothed_runtime
    PROPERTIES OUTPUT_NAME ninetoothed EXPORT_NAME runtime SOVERSION ${abi_version}
)

if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
    add_subdirectory(python)
    include(LauncherArchive.cmake)
    # A wheel holds no symbolic links, so only the file that the soname names goes in.
    install(
        TARGETS ninetoothed_runtime
        EXPORT NineToothedTargets
        LIBRARY DESTINATION lib NAMELINK_SKIP
    )
    install(DIRECTORY include/ DESTINATION include)
elseif(NOT PROJECT_IS_TOP_LEVEL)
    # The parent project may want extension modules.
    if(NineToothed_PYTHON AND NOT Python_EXECUTABLE)
        set(Python_EXECUTABLE "${NineToothed_PYTHON}")
    endif()
    # When cross-compiling, only the parent can say where the target's Python is.
    if(NOT CMAKE_CROSSCOMPILING)
        find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
    endif()
    if(Python_Development.Module_FOUND)
        include(python/Extension.cmake)
    endif()
endif()
