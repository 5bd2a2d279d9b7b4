# What the other public functions need of the targets that `ninetoothed_add_operator` makes.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

# Sets `result` to the names of a target's operators, and refuses a target that has none.
function(_ninetoothed_operators_of caller target result)
    if(TARGET ${target})
        get_target_property(operators ${target} _NINETOOTHED_OPERATORS)
    endif()
    if(NOT TARGET ${target} OR operators STREQUAL "operators-NOTFOUND")
        message(
            FATAL_ERROR
            "${caller}: \"${target}\" is not a target that ninetoothed_add_operator has made."
        )
    endif()
    set(${result} "${operators}" PARENT_SCOPE)
endfunction()

function(_ninetoothed_operator_folder target operator result)
    get_target_property(operators ${target} _NINETOOTHED_OPERATORS)
    get_target_property(folders ${target} _NINETOOTHED_FOLDERS)
    list(FIND operators ${operator} position)
    list(GET folders ${position} folder)
    set(${result} "${folder}" PARENT_SCOPE)
endfunction()

# Sets `result` to the files that compiling an operator's kernels gives.
function(_ninetoothed_operator_code target operator result)
    _ninetoothed_operator_folder(${target} ${operator} folder)
    include("${folder}/sweep.cmake")
    set(files "${folder}/${operator}.c")
    if("cpu" IN_LIST sweep_devices)
        list(APPEND files "${folder}/${operator}.cpu.o")
    endif()
    set(${result} "${files}" PARENT_SCOPE)
endfunction()

# Compiles the code of one of `target`'s operators into `taker`, which may be `target` itself.
function(_ninetoothed_take_operator_code taker target operator)
    _ninetoothed_operator_code(${target} ${operator} files)
    foreach(file IN LISTS files)
        set_property(SOURCE "${file}" TARGET_DIRECTORY ${taker} PROPERTY GENERATED ON)
        _ninetoothed_add_source(${taker} "${file}")
    endforeach()
    add_dependencies(${taker} ${target}_${operator}_kernels)
endfunction()

# `source` is an object file, or C that is valid C++ too.
function(_ninetoothed_add_source target source)
    set(place SOURCE "${source}" TARGET_DIRECTORY ${target})
    set_property(${place} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
    get_target_property(directory ${target} SOURCE_DIR)
    get_directory_property(has_c DIRECTORY "${directory}" DEFINITION CMAKE_C_COMPILER_LOADED)
    if(NOT has_c AND source MATCHES "\\.c$")
        set_property(${place} PROPERTY LANGUAGE CXX)
    endif()
    target_sources(${target} PRIVATE "${source}")
endfunction()

# Sets `result` to the folder of ninetoothed.h.
function(_ninetoothed_runtime_headers result)
    get_target_property(folders NineToothed::runtime INTERFACE_INCLUDE_DIRECTORIES)
    list(GET folders 0 folder)
    string(REGEX REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1" folder "${folder}")
    set(${result} "${folder}" PARENT_SCOPE)
endfunction()
