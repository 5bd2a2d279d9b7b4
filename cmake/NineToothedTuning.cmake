# The part of ninetoothed_add_operator() that concerns tuning. docs/tuning.md is its reference.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

# Adds the operator to `<target>_tune`. Reads the `arg_` and `sweep_` variables of its caller.
function(_ninetoothed_tune_rule target)
    _ninetoothed_command(command)
    set(keywords
        PREMAKE
        KERNEL
        GRID
        BACKENDS
        PYTHON_PATH
        UNCHECKED_SHAPES
    )
    _ninetoothed_options(options ${keywords} TUNE TUNING_FILE TUNING_SHAPES)

    set(step ${target}_${arg_NAME}_tuning)
    add_custom_target(
        ${step}
        COMMAND ${command} tune ${arg_SOURCE} ${arg_MODULE} ${options}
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
