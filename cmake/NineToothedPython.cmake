# Choosing the Python that runs the generator. CMake reaches it only through its command line.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

include("${CMAKE_CURRENT_LIST_DIR}/NineToothedArguments.cmake")

# Sets `result` to the words that run `ninetoothed`.
function(_ninetoothed_command result)
    get_property(command GLOBAL PROPERTY _NINETOOTHED_COMMAND)
    if(NOT command)
        # No package was found, so this is a source tree, added with `add_subdirectory`.
        set(python "${NineToothed_PYTHON}")
        if(NOT python)
            _ninetoothed_find_python(python)
        endif()
        if(NOT python)
            message(FATAL_ERROR "NineToothed needs Python 3.11 or later. Set NineToothed_PYTHON.")
        endif()
        get_filename_component(path "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../python" ABSOLUTE)
        string(JOIN ":" path "${path}" $ENV{PYTHONPATH})
        set(command
            "${CMAKE_COMMAND}"
            -E
            env
            "PYTHONPATH=${path}"
            "${python}"
            -P
            -m
            ninetoothed
        )
        set_property(GLOBAL PROPERTY _NINETOOTHED_COMMAND "${command}")
    endif()
    set(${result} "${command}" PARENT_SCOPE)
endfunction()

# Chooses an interpreter that imports the package whose CMake files are in `folder`. If there is
# none, sets `NineToothed_NOT_FOUND_MESSAGE`.
function(_ninetoothed_use_installed_package folder version)
    set(NineToothed_NOT_FOUND_MESSAGE "" PARENT_SCOPE)
    get_property(command GLOBAL PROPERTY _NINETOOTHED_COMMAND)
    if(command)
        return()
    endif()

    if(NineToothed_PYTHON)
        set(candidates "${NineToothed_PYTHON}")
    else()
        set(candidates ${Python_EXECUTABLE})
        if(folder MATCHES "^(.*)/lib(64)?/(python[^/]*)/[a-z]+-packages/ninetoothed/cmake$")
            list(APPEND candidates "${CMAKE_MATCH_1}/bin/${CMAKE_MATCH_3}")
        endif()
        list(APPEND candidates FindPython)
    endif()

    set(report "")
    set(tried "")
    foreach(python IN LISTS candidates)
        if(python STREQUAL "FindPython")
            _ninetoothed_find_python(python)
        endif()
        if(NOT python OR python IN_LIST tried)
            continue()
        endif()
        list(APPEND tried "${python}")
        _ninetoothed_try_python(problem "${python}" "${folder}")
        if(problem STREQUAL "")
            set_property(
                GLOBAL
                PROPERTY _NINETOOTHED_COMMAND "${python}" -P -m ninetoothed
            )
            if(NOT NineToothed_FIND_QUIETLY)
                message(STATUS "Found NineToothed ${version}, with ${python}")
            endif()
            return()
        endif()
        string(APPEND report "${python}: ${problem}\n")
    endforeach()

    string(
        APPEND report
        "Set NineToothed_PYTHON to the interpreter that ninetoothed-cmake is installed for. "
        "If the original ninetoothed distribution is there too, run\n"
        "    pip uninstall -y ninetoothed ninetoothed-cmake\n"
        "and install ninetoothed-cmake again."
    )
    _ninetoothed_verbatim(report "No Python imports the NineToothed of ${folder}.\n${report}")
    set(NineToothed_NOT_FOUND_MESSAGE "${report}" PARENT_SCOPE)
endfunction()

function(_ninetoothed_try_python result python folder)
    execute_process(
        COMMAND "${python}" -P -m ninetoothed cmake-dir
        RESULT_VARIABLE status
        OUTPUT_VARIABLE found
        ERROR_VARIABLE problem
        OUTPUT_STRIP_TRAILING_WHITESPACE
    )
    if(status EQUAL 0)
        file(REAL_PATH "${found}" found)
        file(REAL_PATH "${folder}" folder)
        if(NOT found STREQUAL folder)
            set(problem "it imports another copy, that of ${found}")
        elseif(NOT problem STREQUAL "")
            _ninetoothed_verbatim(problem "${problem}")
            message(WARNING "${problem}")
            set(problem "")
        endif()
    else()
        # Of a traceback, only the exception says anything to the user.
        string(REGEX REPLACE "^.*Traceback [^\n]*\n( [^\n]*\n)*" "" problem "${problem}")
        string(STRIP "${problem}" problem)
        if(problem STREQUAL "")
            set(problem "it cannot be run (${status})")
        endif()
    endif()
    set(${result} "${problem}" PARENT_SCOPE)
endfunction()

# A function, so that the variables of FindPython stay out of the user's project.
function(_ninetoothed_find_python result)
    if(NOT Python_EXECUTABLE)
        # The generator runs on the build machine, whatever the target is.
        set(CMAKE_CROSSCOMPILING FALSE)
        find_package(Python 3.11 QUIET COMPONENTS Interpreter)
    endif()
    set(${result} "${Python_EXECUTABLE}" PARENT_SCOPE)
endfunction()
