#include "core/program.hpp"

#include "core/plan.hpp"

#include <algorithm>

namespace ninetoothed::core {

using Code = Instruction::Code;

int Program::run(Section section, int64_t *registers) const noexcept {
    const Instruction *const code = code_.data();
    for (const Instruction *next = code + section;; ++next) {
        const int64_t left = registers[next->left], right = registers[next->right];
        int64_t result;
        switch (next->code) {
        case Code::add:
            if (__builtin_add_overflow(left, right, &result)) {
                return static_cast<int>(next - code);
            }
            break;
        case Code::multiply:
            if (__builtin_mul_overflow(left, right, &result)) {
                return static_cast<int>(next - code);
            }
            break;
        case Code::floor_divide:
            if (left == INT64_MIN && right == -1) {
                return static_cast<int>(next - code);
            }
            result = right == 0 ? 0 : left / right - (left % right != 0 && (left ^ right) < 0);
            break;
        case Code::modulo:
            result = right == 0 || right == -1 ? 0 : left % right;
            result += result != 0 && (result ^ right) < 0 ? right : 0;
            break;
        case Code::shift:
            result = left >> right;
            break;
        case Code::mask:
            result = left & right;
            break;
        case Code::minimum:
            result = std::min(left, right);
            break;
        case Code::maximum:
            result = std::max(left, right);
            break;
        case Code::less:
            result = left < right;
            break;
        case Code::equal:
            result = left == right;
            break;
        case Code::real:
            if (!calculate_on_bits(static_cast<RealOperation>(next[1].result), left, right,
                                   registers[next->result])) {
                return static_cast<int>(next - code);
            }
            ++next;
            continue;
        case Code::collapse:
            collapse(groups_[next->result], registers);
            continue;
        case Code::require_less:
            if (left < right) {
                continue;
            }
            return static_cast<int>(next - code);
        case Code::require_equal:
            if (left == right) {
                continue;
            }
            return static_cast<int>(next - code);
        case Code::stop:
            return passed;
        default:
            __builtin_unreachable();
        }
        registers[next->result] = result;
    }
}

Program::Failure Program::failure(int stopped) const noexcept {
    int end = stopped;
    while (code_[end].code < Code::require_less) {
        ++end;
    }
    return {code_[end].result, end != stopped};
}

void Program::collapse(const Collapse &group, int64_t *registers) noexcept {
    int64_t *const output = registers + group.output;
    if (output[0] != 0) {
        return;
    }
    int64_t shape[max_ndim];
    Strides strides;
    int rank = 0;
    bool empty = false, vast = false;
    for (const Register size : group.sizes) {
        shape[rank] = registers[size];
        strides[rank] = registers[size + group.rank_of_array];
        empty |= shape[rank++] == 0;
    }
    // Only an array with no elements can have sizes and strides that overflow when multiplied.
    // Merging is an option, so such dimensions stay as they are.
    int64_t count = 1, reach;
    for (int axis = 0; axis < rank; ++axis) {
        vast |= __builtin_mul_overflow(count, shape[axis], &count) ||
                __builtin_mul_overflow(shape[axis], strides[axis], &reach);
    }
    if (empty) {
        rank = 0;
        output[1] = 0;
    } else if (!vast) {
        rank = merge_axes(rank, shape, &strides, 1);
    }
    // With nothing left, the defaults stand: one dimension of stride 1.
    output[0] = std::max(rank, 1);
    for (int position = 0; position < rank; ++position) {
        output[1 + 2 * position] = shape[rank - 1 - position];
        output[2 + 2 * position] = strides[rank - 1 - position];
    }
}

} // namespace ninetoothed::core
