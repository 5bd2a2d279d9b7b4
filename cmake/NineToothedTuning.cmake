# The part of ninetoothed_add_operator() that concerns tuning. docs/tuning.md is its reference.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

# Adds the operator to `<target>_tune`. Reads the `arg_` and `sweep_` variables of its caller.
function(_ninetoothed_tune_rule target)
    # A missing file cannot be a dependency, but a glob notices when it appears.
    foreach(file IN LISTS sweep_awaited)
        string(REGEX REPLACE "[][*?]" "[\\0]" pattern "${file}")
        file(GLOB found CONFIGURE_DEPENDS "${pattern}")
    endforeach()

    _ninetoothed_command(command)
    set(options ${arg_SOURCE} ${arg_MODULE})
    if(DEFINED arg_GRID)
        list(JOIN arg_GRID " " arg_GRID)
    endif()
    set(arg_SHAPE ${arg_TUNING_SHAPES})
    set(keywords "PREMAKE;KERNEL;GRID;BACKENDS;PYTHON_PATH;TUNE;TUNING_FILE;SHAPE")
    foreach(keyword IN LISTS keywords)
        string(TOLOWER "--${keyword}=" option)
        string(REPLACE "_" "-" option "${option}")
        list(TRANSFORM arg_${keyword} PREPEND "${option}" OUTPUT_VARIABLE words)
        list(APPEND options ${words})
    endforeach()
    if(arg_UNCHECKED_SHAPES)
        list(APPEND options --unchecked-shapes)
    endif()

    set(step ${target}_${arg_NAME}_tuning)
    add_custom_target(
        ${step}
        COMMAND ${command} tune ${options}
        WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
        COMMENT "Tuning ${arg_NAME}"
        USES_TERMINAL
        VERBATIM
    )
    # One after another, or each would disturb the other's timings.
    get_property(previous TARGET ${target} PROPERTY _NINETOOTHED_LAST_TUNING)
    if(previous)
        add_dependencies(${step} ${previous})
    else()
        add_custom_target(${target}_tune)
    endif()
    add_dependencies(${target}_tune ${step})
    set_property(TARGET ${target} PROPERTY _NINETOOTHED_LAST_TUNING ${step})
endfunction()
