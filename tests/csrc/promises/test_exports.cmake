# The runtime exports the symbols of exports.txt and no others. A line may be added to that file,
# but one is removed only together with a change of soname.
cmake_minimum_required(VERSION 3.24)

if(NOT LIBRARY MATCHES "/libninetoothed\\.so\\.1$")
    message(FATAL_ERROR "exports.txt is the list for libninetoothed.so.1, not for ${LIBRARY}")
endif()

execute_process(
    COMMAND "${NM}" --dynamic --defined-only --format=posix "${LIBRARY}"
    OUTPUT_VARIABLE table
    OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY
)
string(REGEX REPLACE " [^\n]*\n?" ";" exported "${table}")
list(FILTER exported INCLUDE REGEX ".")
file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/exports.txt" promised)

set(missing ${promised})
set(unlisted ${exported})
list(REMOVE_ITEM missing ${exported})
list(REMOVE_ITEM unlisted ${promised})
if(missing OR unlisted)
    message(FATAL_ERROR "No longer exported: ${missing}\nNot in exports.txt: ${unlisted}")
endif()
