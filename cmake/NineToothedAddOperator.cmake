# ninetoothed_add_operator(). docs/cmake.md is its reference.
#
# The sweep runs now, and writes the header and a manifest. A build rule compiles the manifest's
# kernels into `<op>.c` and `<op>.cpu.o`, which are the library's sources.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

function(ninetoothed_add_operator target)
    set(caller "ninetoothed_add_operator(${target})")
    set(flags BROADCAST STATIC UNCHECKED_SHAPES)
    set(single
        SOURCE
        MODULE
        NAME
        PREMAKE
        KERNEL
        CPU_LEVEL
        DTYPE_KEYS
        TUNING_FILE
    )
    set(multiple
        GRID
        BACKENDS
        CUDA_ARCHITECTURES
        TUNE
        TUNING_SHAPES
        PYTHON_PATH
        DEPENDS
    )
    if(target IN_LIST flags OR target IN_LIST single OR target IN_LIST multiple)
        message(FATAL_ERROR "ninetoothed_add_operator: the first argument is the target's name.")
    endif()
    cmake_parse_arguments(arg "${flags}" "${single}" "${multiple}" ${ARGN})
    _ninetoothed_check_arguments("${caller}" ${ARGN})

    if(DEFINED arg_SOURCE AND DEFINED arg_MODULE OR NOT (DEFINED arg_SOURCE OR DEFINED arg_MODULE))
        message(FATAL_ERROR "${caller}: give either SOURCE <file.py> or MODULE <dotted.name>.")
    endif()
    foreach(keyword SOURCE PYTHON_PATH DEPENDS)
        _ninetoothed_resolve_paths("${caller}" ${keyword} arg_${keyword})
    endforeach()
    # It need not exist yet.
    if(DEFINED arg_TUNING_FILE)
        cmake_path(ABSOLUTE_PATH arg_TUNING_FILE NORMALIZE)
    endif()
    if(NOT DEFINED arg_NAME)
        set(arg_NAME "${target}")
    endif()
    if(NOT arg_NAME MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
        message(
            FATAL_ERROR
            "${caller}: \"${arg_NAME}\" cannot prefix C names. Give a NAME of ASCII letters, "
            "digits and underscores that does not start with a digit."
        )
    endif()
    if(NOT DEFINED arg_CUDA_ARCHITECTURES)
        _ninetoothed_project_architectures(arg_CUDA_ARCHITECTURES)
    endif()

    set(folder "${CMAKE_CURRENT_BINARY_DIR}/ninetoothed_generated/${arg_NAME}")
    _ninetoothed_operator_library(${target})
    _ninetoothed_sweep()
    include("${folder}/sweep.cmake")
    _ninetoothed_claim_names(${sweep_names})
    set_property(TARGET ${target} APPEND PROPERTY _NINETOOTHED_OPERATORS ${arg_NAME})
    set_property(TARGET ${target} APPEND PROPERTY _NINETOOTHED_FOLDERS "${folder}")
    _ninetoothed_compile_rule(${target})
    if(sweep_tunable)
        _ninetoothed_tune_rule(${target})
    endif()
    message(STATUS "NineToothed operator ${arg_NAME}: ${sweep_summary}")

    # From a file, so that they are shown again when the sweep is skipped.
    file(READ "${folder}/warnings.txt" warnings)
    if(NOT warnings STREQUAL "")
        _ninetoothed_verbatim(warnings "${warnings}")
        message(WARNING "The operator ${arg_NAME} may not do what was meant.\n${warnings}")
    endif()
endfunction()

# The functions below read `caller`, `folder` and the `arg_` and `sweep_` variables of the one above.

# Makes the library, or checks that the target is one that can take another operator.
function(_ninetoothed_operator_library target)
    if(NOT CMAKE_C_COMPILER_LOADED AND NOT CMAKE_CXX_COMPILER_LOADED)
        message(FATAL_ERROR "${caller}: the project must have C or CXX among its LANGUAGES.")
    endif()
    if(TARGET ${target})
        get_target_property(operators ${target} _NINETOOTHED_OPERATORS)
        get_target_property(type ${target} TYPE)
        if(operators STREQUAL "operators-NOTFOUND")
            message(
                FATAL_ERROR
                "${caller}: there is already a target of that name. Choose another, and keep the "
                "C names with NAME ${arg_NAME}."
            )
        elseif(arg_STATIC AND NOT type STREQUAL "STATIC_LIBRARY")
            message(FATAL_ERROR "${caller}: STATIC must be in the call that makes the target.")
        endif()
        return()
    endif()

    if(arg_STATIC)
        add_library(${target} STATIC)
    else()
        _ninetoothed_check_shared_library("${caller}")
        add_library(${target} SHARED)
    endif()
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    # As a property, since `target_link_libraries` would tie the user to its keyword signature.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES NineToothed::runtime m)
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES NineToothed::runtime)
    if(arg_STATIC)
        set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES $<LINK_ONLY:m>)
    endif()
endfunction()

# Sets `result` to the command that compiles the CPU kernels. The C driver compiles C++ too, and
# the kernels need no C++ library. The project's flags stay out: `-ffast-math` would change results.
function(_ninetoothed_kernel_compiler result)
    set(language C)
    if(CMAKE_CXX_COMPILER_LOADED)
        set(language CXX)
    endif()
    separate_arguments(words UNIX_COMMAND "${CMAKE_${language}_COMPILER_ARG1}")
    foreach(setting TARGET EXTERNAL_TOOLCHAIN)
        set(option "${CMAKE_${language}_COMPILE_OPTIONS_${setting}}")
        if(option AND CMAKE_${language}_COMPILER_${setting})
            list(APPEND words "${option}${CMAKE_${language}_COMPILER_${setting}}")
        endif()
    endforeach()
    if(CMAKE_SYSROOT)
        list(APPEND words "--sysroot=${CMAKE_SYSROOT}")
    endif()
    set(${result} "${CMAKE_${language}_COMPILER}" ${words} PARENT_SCOPE)
endfunction()

function(_ninetoothed_sweep)
    _ninetoothed_kernel_compiler(arg_COMPILER)
    set(arg_FOLDER "${folder}")
    set(keywords
        FOLDER
        COMPILER
        ${single}
        ${multiple}
        ${flags}
    )
    list(REMOVE_ITEM keywords STATIC)
    _ninetoothed_options(options ${keywords})

    set_property(GLOBAL PROPERTY _NINETOOTHED_OPTIONS_OF_${arg_NAME} ${options})
    set_property(
        GLOBAL
        PROPERTY _NINETOOTHED_DIRECTORY_OF_${arg_NAME} "${CMAKE_CURRENT_SOURCE_DIR}"
    )
    _ninetoothed_generate(errors "${folder}" _sweep ${options})
    if(errors STREQUAL "")
        return()
    endif()

    # Leave nothing of the last good sweep that could be included or linked.
    if(EXISTS "${folder}/libraries")
        _ninetoothed_escape_glob(pattern "${folder}")
        file(GLOB records "${pattern}/libraries/*")
        foreach(record IN LISTS records)
            file(READ "${record}" library)
            file(REMOVE "${library}")
        endforeach()
    endif()
    file(REMOVE_RECURSE "${folder}")
    message(FATAL_ERROR "The operator ${arg_NAME} cannot be generated.\n${errors}")
endfunction()

function(_ninetoothed_claim_names)
    foreach(name IN LISTS ARGN)
        get_property(taken GLOBAL PROPERTY _NINETOOTHED_OWNER_OF_${name} SET)
        if(taken)
            get_property(owner GLOBAL PROPERTY _NINETOOTHED_OWNER_OF_${name})
            message(
                FATAL_ERROR
                "${caller}: the operators ${owner} and ${arg_NAME} would both define ${name}. "
                "Give one of them another NAME."
            )
        endif()
        set_property(GLOBAL PROPERTY _NINETOOTHED_OWNER_OF_${name} ${arg_NAME})
    endforeach()
endfunction()

function(_ninetoothed_compile_rule target)
    _ninetoothed_operator_code(${target} ${arg_NAME} outputs)
    # A target of its own, since the library may have been made in another directory.
    _ninetoothed_add_kernels_target(
        ${target}_${arg_NAME}_kernels
        STAMP "${folder}/compiled.stamp"
        OUTPUTS ${outputs}
        ARGUMENTS _compile --folder "${folder}"
        DEPENDS "${folder}/manifest.json" "${folder}/inputs.json" ${sweep_sources}
        COMMENT "Compiling the kernels of ${arg_NAME}"
    )
    _ninetoothed_take_operator_code(${target} ${target} ${arg_NAME})
    target_sources(
        ${target}
        PUBLIC
            FILE_SET HEADERS BASE_DIRS "${folder}/include" FILES "${folder}/include/${arg_NAME}.h"
    )
    file(GENERATE OUTPUT "${folder}/libraries/$<CONFIG>.txt" CONTENT "$<TARGET_FILE:${target}>")
endfunction()
