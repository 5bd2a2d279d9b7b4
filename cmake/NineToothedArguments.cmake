# Strict argument parsing, and error messages, for the public functions.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

# Indents `text`, since CMake reflows the lines of a message that are not indented.
function(_ninetoothed_verbatim result text)
    string(STRIP "${text}" text)
    string(REPLACE "\n" "\n " text "${text}")
    set(${result} " ${text}" PARENT_SCOPE)
endfunction()

# Refuses what `cmake_parse_arguments(... arg ...)` let through in the calling function. That
# function lists its keywords in `flags`, `single` and `multiple`, and passes all its arguments.
function(_ninetoothed_check_arguments caller)
    set(keywords ${flags} ${single} ${multiple})
    list(JOIN keywords " " allowed)

    # A misspelt keyword that follows a list would pass for one more of its values.
    set(unknown ${arg_UNPARSED_ARGUMENTS})
    foreach(keyword IN LISTS multiple)
        set(previous "")
        # In `BLOCK = 64` the first word is a name.
        string(REPLACE ";=" "=" words "${arg_${keyword}}")
        foreach(word IN LISTS words)
            string(TOLOWER "${word}" lower)
            if(
                word MATCHES "^[A-Z][A-Z_][A-Z_]+$"
                AND NOT lower MATCHES "^(cpu|cuda|all|native|true|false|none|bool)$"
                AND NOT lower MATCHES "^(off|yes|ignore|notfound|half|float|single|double)$"
                AND NOT keyword STREQUAL "TUNE"
                AND NOT previous MATCHES "[,=(]$"
                AND NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${word}"
            )
                list(APPEND unknown "${word}")
            endif()
            set(previous "${word}")
        endforeach()
    endforeach()
    if(NOT "${unknown}" STREQUAL "")
        list(GET unknown 0 word)
        message(FATAL_ERROR "${caller}: unknown argument \"${word}\". The keywords are: ${allowed}")
    endif()

    if(arg_KEYWORDS_MISSING_VALUES)
        list(GET arg_KEYWORDS_MISSING_VALUES 0 keyword)
        message(FATAL_ERROR "${caller}: ${keyword} needs a value.")
    endif()
    foreach(keyword IN LISTS single)
        set(uses ${ARGN})
        list(FILTER uses INCLUDE REGEX "^${keyword}$")
        list(LENGTH uses count)
        if(count GREATER 1)
            message(
                FATAL_ERROR
                "${caller}: ${keyword} is given ${count} times. It takes one value."
            )
        endif()
    endforeach()
endfunction()

# Makes each path of the list `variable` absolute, and refuses one that is missing.
function(_ninetoothed_resolve_paths caller keyword variable)
    set(paths "")
    foreach(path IN LISTS ${variable})
        cmake_path(ABSOLUTE_PATH path NORMALIZE)
        if(NOT EXISTS "${path}")
            message(FATAL_ERROR "${caller}: ${keyword} names \"${path}\", which does not exist.")
        elseif(IS_DIRECTORY "${path}" AND NOT keyword STREQUAL "PYTHON_PATH")
            message(FATAL_ERROR "${caller}: ${keyword} takes files, and \"${path}\" is a folder.")
        endif()
        list(APPEND paths "${path}")
    endforeach()
    set(${variable} "${paths}" PARENT_SCOPE)
endfunction()
