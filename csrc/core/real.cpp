#include "core/real.hpp"

#include "core/record_reading.hpp"
#include "core/scalar.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ninetoothed::core {

RealOperation read_real_operation(const Json &word) {
    return read_word<RealOperation>(word,
                                    {"constant", "scalar", "integer", "negate", "absolute", "sqrt",
                                     "exp", "log", "log2", "add", "subtract", "multiply", "divide",
                                     "power", "minimum", "maximum", "floor", "less", "equal"});
}

double calculate(RealOperation operation, double left, double right) noexcept {
    using Operation = RealOperation;
    switch (operation) {
    case Operation::negate:
        return -left;
    case Operation::absolute:
        return std::fabs(left);
    case Operation::sqrt:
        return std::sqrt(left);
    case Operation::exp:
        return std::exp(left);
    case Operation::log:
        return std::log(left);
    case Operation::log2:
        return std::log2(left);
    case Operation::add:
        return left + right;
    case Operation::subtract:
        return left - right;
    case Operation::multiply:
        return left * right;
    case Operation::divide:
        return left / right;
    case Operation::power:
        return std::pow(left, right);
    // Like Python's, these two keep the first operand if either is NaN.
    case Operation::minimum:
        return std::min(left, right);
    default:
        return std::max(left, right);
    }
}

bool calculate_on_bits(RealOperation operation, int64_t left, int64_t right,
                       int64_t &result) noexcept {
    const double a = scalar_value(left, NINETOOTHED_FLOAT64);
    const double b = scalar_value(right, NINETOOTHED_FLOAT64);
    double value;
    switch (operation) {
    case RealOperation::floor:
        if (!(a >= -0x1p63 && a < 0x1p63)) {
            return false;
        }
        result = static_cast<int64_t>(std::floor(a));
        return true;
    case RealOperation::less:
        result = a < b;
        return true;
    case RealOperation::equal:
        result = a == b;
        return true;
    case RealOperation::constant:
        value = a;
        break;
    case RealOperation::scalar:
        value = scalar_value(left, static_cast<int>(right));
        break;
    case RealOperation::integer:
        value = static_cast<double>(left);
        break;
    default:
        value = calculate(operation, a, b);
    }
    std::memcpy(&result, &value, sizeof result);
    return true;
}

} // namespace ninetoothed::core
