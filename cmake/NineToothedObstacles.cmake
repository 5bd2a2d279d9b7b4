# Setups in which a build cannot work, and where CMake or the linker would not say why.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

# Refuses a build folder whose path cannot be in a build rule.
function(_ninetoothed_check_build_folder)
    set(folder "${CMAKE_CURRENT_BINARY_DIR}")
    set(advice "Build in another folder")
    if(folder MATCHES "[<>]")
        set(problem "\"${CMAKE_MATCH_0}\", which CMake's build rules cannot hold")
    elseif(folder MATCHES "#" AND CMAKE_GENERATOR MATCHES "Makefiles")
        set(problem "\"#\", which Make takes for the start of a comment")
    elseif(folder MATCHES "#" AND CMAKE_VERSION VERSION_LESS 3.30)
        set(problem "\"#\", which the build rules of CMake ${CMAKE_VERSION} cannot hold")
    else()
        return()
    endif()
    if(NOT folder MATCHES "[<>]")
        string(APPEND advice ", or use Ninja with CMake 3.30 or later")
    endif()
    message(FATAL_ERROR "The path of the build folder ${folder} has ${problem}. ${advice}.")
endfunction()

function(_ninetoothed_check_runtime_links caller)
    get_property(mismatch GLOBAL PROPERTY _NINETOOTHED_RUNTIME_MISMATCH)
    if(mismatch)
        message(FATAL_ERROR "${caller}: the runtime cannot be linked.\n${mismatch}")
    endif()
endfunction()

# Checks that a shared library of operators could be linked, and then found by a program.
function(_ninetoothed_check_shared_library caller)
    _ninetoothed_check_runtime_links("${caller}")
    # Only a warning, as a program that loads the library by its path is not troubled.
    get_property(has_warned GLOBAL PROPERTY _NINETOOTHED_WARNED_OF_SEARCH_PATH)
    if(CMAKE_CURRENT_BINARY_DIR MATCHES "[,:]" AND NOT has_warned AND NOT CMAKE_SKIP_BUILD_RPATH)
        set_property(GLOBAL PROPERTY _NINETOOTHED_WARNED_OF_SEARCH_PATH ON)
        message(
            WARNING
            "${caller}: the path of the build folder has \"${CMAKE_MATCH_0}\", which splits a "
            "library search path, so programs will not find this library. Build in another "
            "folder, or add STATIC."
        )
    endif()
endfunction()

# Warns if the project is for another processor than the installed runtime. That is no error yet,
# since STATIC operators can be built without linking it.
function(_ninetoothed_check_runtime_processor processor pointer_size)
    get_property(was_checked GLOBAL PROPERTY _NINETOOTHED_RUNTIME_MISMATCH SET)
    if(was_checked OR NOT (CMAKE_C_COMPILER_LOADED OR CMAKE_CXX_COMPILER_LOADED))
        return()
    endif()
    # CMAKE_SYSTEM_PROCESSOR may be unset or wrong: naming a cross-compiler in CC is enough.
    _ninetoothed_kernel_compiler(compiler)
    separate_arguments(flags UNIX_COMMAND "${CMAKE_C_FLAGS} ${CMAKE_CXX_FLAGS}")
    list(FILTER flags INCLUDE REGEX "^--target=")
    execute_process(COMMAND ${compiler} ${flags} -dumpmachine OUTPUT_VARIABLE wanted ERROR_QUIET)
    string(REGEX MATCH "^[^-\n]+" wanted "${wanted}")
    string(REGEX REPLACE "^powerpc" "ppc" wanted "${wanted}")
    string(REGEX REPLACE "^arm64$" "aarch64" wanted "${wanted}")
    if(CMAKE_SIZEOF_VOID_P AND NOT CMAKE_SIZEOF_VOID_P EQUAL pointer_size)
        string(APPEND wanted " with ${CMAKE_SIZEOF_VOID_P}-byte pointers")
    endif()

    set(mismatch "")
    if(wanted AND NOT wanted STREQUAL processor)
        string(
            CONCAT mismatch
            "The installed NineToothed has a runtime for ${processor}, and this project is for\n"
            "${wanted}. To cross-compile, build the runtime with the project: in place of\n"
            "find_package(NineToothed), write\n"
            "    add_subdirectory(<a clone of ninetoothed-cmake> ninetoothed)\n"
            "and name the target's C++ compiler too. See docs/shipping.md in that clone."
        )
        _ninetoothed_verbatim(mismatch "${mismatch}")
        message(WARNING "${mismatch}")
    endif()
    set_property(GLOBAL PROPERTY _NINETOOTHED_RUNTIME_MISMATCH "${mismatch}")
endfunction()
