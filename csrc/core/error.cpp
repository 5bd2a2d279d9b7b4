#include "core/error.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace ninetoothed::core {
namespace {

// A fixed buffer, so that running out of memory can be reported too.
thread_local char last_error[2048];

} // namespace

NineToothedResult fail(NineToothedResult result, const char *format, ...) noexcept {
    // Formatted aside, since a caller may quote the previous message.
    char message[sizeof last_error];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    std::strcpy(last_error, message);
    return result;
}

NineToothedResult out_of_memory() noexcept {
    return fail(NINETOOTHED_INSUFFICIENT_WORKSPACE, "the host is out of memory");
}

} // namespace ninetoothed::core

const char *ninetoothed_last_error(void) {
    return ninetoothed::core::last_error;
}

const char *ninetoothed_result_name(NineToothedResult result) {
#define NAME(result)                                                                               \
    case result:                                                                                   \
        return #result
    switch (result) {
        NAME(NINETOOTHED_SUCCESS);
        NAME(NINETOOTHED_INTERNAL_ERROR);
        NAME(NINETOOTHED_NOT_IMPLEMENTED);
        NAME(NINETOOTHED_BAD_PARAM);
        NAME(NINETOOTHED_NULL_POINTER);
        NAME(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED);
        NAME(NINETOOTHED_DEVICE_NOT_FOUND);
        NAME(NINETOOTHED_DEVICE_NOT_INITIALIZED);
        NAME(NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED);
        NAME(NINETOOTHED_BAD_TENSOR_DTYPE);
        NAME(NINETOOTHED_BAD_TENSOR_SHAPE);
        NAME(NINETOOTHED_BAD_TENSOR_STRIDES);
        NAME(NINETOOTHED_INSUFFICIENT_WORKSPACE);
    default:
        return "an unknown result";
    }
#undef NAME
}
