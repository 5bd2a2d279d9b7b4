#include "subjects.hpp"

#include "../launcher/kept.hpp"

#include <map>

// Only scripts/fuzz takes the time to build them all.
extern "C" {
const NineToothedOperator *scale_operator();
[[gnu::weak]] const NineToothedOperator *scale_in_steps_operator();
[[gnu::weak]] const NineToothedOperator *blend_operator();
[[gnu::weak]] const NineToothedOperator *matmul_operator();
}

namespace {

using Operands = std::vector<Operand>;
using Values = std::vector<Number>;

Values scale(const Operands &, const std::vector<Values> &inputs, double alpha) {
    Values out = inputs[0];
    for (Number &value : out) {
        value *= alpha;
    }
    return out;
}

Values blend(const Operands &, const std::vector<Values> &inputs, double) {
    Values out = inputs[0];
    for (size_t index = 0; index < out.size(); ++index) {
        out[index] -= 2 * inputs[1][index];
    }
    return out;
}

Values matmul(const Operands &operands, const std::vector<Values> &inputs, double) {
    const int64_t depth = operands[0].shape[1], columns = operands[1].shape[1];
    Values out(operands[2].count());
    for (size_t index = 0; index < out.size(); ++index) {
        for (int64_t k = 0; k < depth; ++k) {
            out[index] +=
                inputs[0][index / columns * depth + k] * inputs[1][k * columns + index % columns];
        }
    }
    return out;
}

const NineToothedOperator *if_built(const NineToothedOperator *(*tables)()) {
    return tables ? tables() : nullptr;
}

// No recent call is repeated if an expression depends on a scalar, even one that nothing uses.
std::string without_repeats(std::string record) {
    const size_t begin = record.find("\"nodes\":["), end = record.find("]]", begin) + 1;
    const std::string next =
        std::to_string(count_occurrences(record.substr(begin, end - begin), "[\""));
    return record.insert(end, ",[\"scalar\",0],[\"add\"," + next + "," + next + "]");
}

} // namespace

const std::vector<Subject> &subjects() {
    using Kind = Subject::Kind;
    constexpr int float16 = NINETOOTHED_FLOAT16, float32 = NINETOOTHED_FLOAT32;
    static const std::vector<Subject> all = {
        {"scale", Kind::alike, {"", ""}, true, {3}, {float32}, 0, scale, scale_operator()},
        {"scale_planned", Kind::alike, {"", ""}, true, {3}, {float32}, 0, nullptr, nullptr},
        {"scale_in_steps",
         Kind::alike,
         {"", ""},
         true,
         {3},
         {float32},
         0,
         scale,
         if_built(scale_in_steps_operator),
         0,
         true},
        {"blend",
         Kind::broadcast,
         {"", "", ""},
         false,
         {2},
         {float16, float32},
         0,
         blend,
         if_built(blend_operator)},
        {"matmul",
         Kind::lettered,
         {"mk", "kn", "mn"},
         false,
         {},
         {float16},
         128,
         matmul,
         if_built(matmul_operator)},
        // A plain Triton kernel with a grid of two axes. It takes only dense rows.
        {"scale_rows",
         Kind::lettered,
         {"mn", "m", "mn"},
         true,
         {},
         {float32},
         256,
         nullptr,
         nullptr,
         only(NINETOOTHED_BAD_TENSOR_STRIDES) | only(NINETOOTHED_NOT_IMPLEMENTED)},
    };
    return all;
}

const NineToothedOperator *kept_operator(const Subject &subject, bool repeats) {
    static std::map<std::pair<const Subject *, bool>, KeptOperator> operators;
    auto found = operators.find({&subject, repeats});
    if (found == operators.end()) {
        const std::string record = read_kept_record(subject.name);
        found =
            operators.try_emplace({&subject, repeats}, repeats ? record : without_repeats(record))
                .first;
    }
    return &found->second.tables;
}
