# Running the generator: its options, and the build rules that compile kernels.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

# Sets `result` to the options for these keywords, from the caller's `arg_` variables. A keyword
# among the caller's `flags` gives `--some-flag`, and any other `--some-name=<value>` for each value.
function(_ninetoothed_options result)
    if(DEFINED arg_GRID)
        list(JOIN arg_GRID " " arg_GRID)
    endif()
    set(options "")
    foreach(keyword IN LISTS ARGN)
        string(TOLOWER "--${keyword}" option)
        string(REPLACE "_" "-" option "${option}")
        if(DEFINED arg_${keyword} AND NOT keyword IN_LIST flags)
            list(TRANSFORM arg_${keyword} PREPEND "${option}=" OUTPUT_VARIABLE words)
            list(APPEND options ${words})
        elseif(arg_${keyword})
            list(APPEND options ${option})
        endif()
    endforeach()
    set(${result} "${options}" PARENT_SCOPE)
endfunction()

# Adds the target `name`, which runs `ninetoothed <ARGUMENTS>` to write the OUTPUTS. That leaves an
# output alone if it comes out the same, so that it is not compiled again; STAMP says when it ran.
function(_ninetoothed_add_kernels_target name)
    cmake_parse_arguments(PARSE_ARGV 1 rule "" "STAMP;COMMENT" "OUTPUTS;ARGUMENTS;DEPENDS")
    _ninetoothed_check_build_folder()
    if(CMAKE_GENERATOR MATCHES "Makefiles")
        # Make does not miss a byproduct. But a missing file whose rule is empty counts as new.
        foreach(output IN LISTS rule_OUTPUTS)
            add_custom_command(OUTPUT "${output}" COMMAND "" COMMENT "")
        endforeach()
        list(APPEND rule_DEPENDS ${rule_OUTPUTS})
        set(byproducts "")
    else()
        set(byproducts ${rule_OUTPUTS})
    endif()

    # It runs its own workers; the terminal's pool keeps Ninja from running two such rules at once.
    _ninetoothed_command(command)
    add_custom_command(
        OUTPUT "${rule_STAMP}"
        BYPRODUCTS ${byproducts}
        COMMAND
            ${command} ${rule_ARGUMENTS} --fallback-cache "${CMAKE_BINARY_DIR}/ninetoothed_cache"
        COMMAND "${CMAKE_COMMAND}" -E touch "${rule_STAMP}"
        DEPENDS ${rule_DEPENDS}
        COMMENT "${rule_COMMENT}"
        USES_TERMINAL
        VERBATIM
    )
    add_custom_target(${name} DEPENDS "${rule_STAMP}")
endfunction()

# Sets `result` to a pattern for `file(GLOB)` that matches only `path`.
function(_ninetoothed_escape_glob result path)
    string(REGEX REPLACE "[][*?]" "[\\0]" pattern "${path}")
    set(${result} "${pattern}" PARENT_SCOPE)
endfunction()
