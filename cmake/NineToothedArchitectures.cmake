# Which GPUs an operator is built for when its call names none.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

# Sets `result` to the architectures that the project chose, or unsets it to leave the choice to us.
function(_ninetoothed_project_architectures result)
    unset(${result} PARENT_SCOPE)
    # CMake's own variable may be OFF.
    if(NOT CMAKE_CUDA_ARCHITECTURES)
        return()
    endif()
    _ninetoothed_is_compiler_default(is_default)
    if(NOT is_default)
        set(${result} ${CMAKE_CUDA_ARCHITECTURES} PARENT_SCOPE)
        return()
    endif()
    get_property(said GLOBAL PROPERTY _NINETOOTHED_SAID_DEFAULT_ARCHITECTURES)
    if(NOT said)
        set_property(GLOBAL PROPERTY _NINETOOTHED_SAID_DEFAULT_ARCHITECTURES ON)
        message(
            STATUS
            "NineToothed: CMAKE_CUDA_ARCHITECTURES is only the CUDA compiler's default, "
            "${CMAKE_CUDA_ARCHITECTURES}, so operators are built for 80 and 90. "
            "Set it to choose others."
        )
    endif()
endfunction()

# When a project enables CUDA and names no architectures, CMake caches the compiler's default: an
# old GPU, whose code leaves a new one's tensor cores idle. CMake keeps no record of having done so.
function(_ninetoothed_is_compiler_default result)
    set(${result} OFF PARENT_SCOPE)
    # A value from the command line or a preset has another help text.
    get_property(help CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY HELPSTRING)
    if(NOT CMAKE_CUDA_COMPILER OR NOT "${help}" STREQUAL "CUDA architectures")
        return()
    elseif(NOT "$ENV{CUDAARCHS}" STREQUAL "")
        # CMake reads it only once, so later runs may not have it.
        set(_NINETOOTHED_CUDAARCHS "$ENV{CUDAARCHS}" CACHE INTERNAL "")
    endif()
    if("${CMAKE_CUDA_ARCHITECTURES}" STREQUAL "${_NINETOOTHED_CUDAARCHS}")
        return()
    endif()

    # The project's own `set()` hides the cache entry, and shows when that is emptied for a moment.
    set(cached "$CACHE{CMAKE_CUDA_ARCHITECTURES}")
    set_property(CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY VALUE "")
    set(own "${CMAKE_CUDA_ARCHITECTURES}")
    set_property(CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY VALUE "${cached}")
    if(NOT own STREQUAL "")
        return()
    endif()

    # The entry may have been edited since, so ask the compiler which commands it would run.
    if(NOT DEFINED CACHE{_NINETOOTHED_COMPILER_ARCHITECTURE})
        set(dry_run --dryrun -x cu)
        if(CMAKE_CUDA_COMPILER_ID STREQUAL "Clang")
            set(dry_run "-###" -x cuda)
        endif()
        if(CMAKE_CUDA_HOST_COMPILER AND CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
            list(APPEND dry_run "-ccbin=${CMAKE_CUDA_HOST_COMPILER}")
        endif()
        execute_process(
            COMMAND "${CMAKE_CUDA_COMPILER}" ${dry_run} -c /dev/null
            OUTPUT_VARIABLE commands
            ERROR_VARIABLE commands
        )
        string(REGEX MATCH "(-arch compute_|-target-cpu\" \"sm_)([0-9]+)" found "${commands}")
        set(_NINETOOTHED_COMPILER_ARCHITECTURE "${CMAKE_MATCH_2}" CACHE INTERNAL "")
    endif()
    if(cached STREQUAL _NINETOOTHED_COMPILER_ARCHITECTURE)
        set(${result} ON PARENT_SCOPE)
    endif()
endfunction()
