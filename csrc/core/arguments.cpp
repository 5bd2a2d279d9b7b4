#include "core/arguments.hpp"

#include "core/array.hpp"
#include "core/error.hpp"
#include "core/scalar.hpp"

#include <cstring>

namespace ninetoothed::core {

NineToothedResult RunArguments::scalar(const Record &record, size_t slot,
                                       const Parameter &parameter, int64_t &bits) const noexcept {
    const char *name = record.slots[slot].name.c_str();
    const void *pointer = pointers[slot];
    bits = 0;
    if (parameter.kind == Parameter::Kind::constant) {
        return NINETOOTHED_SUCCESS;
    }
    if (!pointer) {
        return fail(NINETOOTHED_NULL_POINTER, "`%s` is NULL", name);
    }
    switch (record.slots[slot].type) {
    case Slot::Type::real:
        return convert_scalar(name, *static_cast<const double *>(pointer), parameter.dtype, bits);
    case Slot::Type::integer:
        return convert_scalar(name, *static_cast<const int64_t *>(pointer), parameter.dtype, bits);
    default:
        // An array at other points of the grid, and so an array of rank 0 here.
        if (array(slot)->device != NINETOOTHED_CPU || !data(slot)) {
            return fail(NINETOOTHED_BAD_PARAM,
                        "`%s` is a scalar here: pass one %s in CPU memory, with ndim 0", name,
                        data_type_name(parameter.dtype));
        }
        bits = read_scalar(data(slot), parameter.dtype);
        return NINETOOTHED_SUCCESS;
    }
}

NineToothedResult LaunchArguments::scalar(const Record &record, size_t slot,
                                          const Parameter &parameter,
                                          int64_t &bits) const noexcept {
    const char *name = record.slots[slot].name.c_str();
    bits = 0;
    if (parameter.kind == Parameter::Kind::constant || !parameter.needed) {
        return NINETOOTHED_SUCCESS;
    }
    if (!data(slot)) {
        return fail(NINETOOTHED_NULL_POINTER, "the scalar `%s` has NULL data", name);
    }
    if (parameter.dtype != NINETOOTHED_FLOAT32) {
        bits = read_scalar(data(slot), parameter.dtype);
        return NINETOOTHED_SUCCESS;
    }
    // By this convention a float32 is passed as a double.
    double value;
    std::memcpy(&value, data(slot), sizeof value);
    return convert_scalar(name, value, parameter.dtype, bits);
}

} // namespace ninetoothed::core
