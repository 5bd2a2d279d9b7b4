#include "core/json.hpp"
#include "core/program.hpp"
#include "core/walk.hpp"

#include <algorithm>
#include <unordered_map>

namespace ninetoothed::core {

using Code = Instruction::Code;
using Operation = Node::Operation;

class Program::Compiler {
public:
    Compiler(const Record &record, const Specialization &specialization, Program &program)
        : record_(record), specialization_(specialization), program_(program) {}

    void compile() {
        const std::vector<Variant> &variants = specialization_.variants;
        const bool ever_walks = specialization_.broadcasts ||
                                std::any_of(variants.begin(), variants.end(),
                                            [](const Variant &each) { return each.planned; });
        for (const Parameter &parameter : specialization_.parameters) {
            const bool walks = ever_walks && parameter.kind == Parameter::Kind::array;
            program_.inputs.push_back(
                allocate(walks ? ArrayRegisters::count : 1 + 2 * parameter.shape.size()));
        }
        if (ever_walks) {
            program_.walk = allocate(WalkRegisters::count);
        }
        program_.first_program = reserve({0});
        program_.processors = reserve({1});
        unused_ = constant(0);

        program_.programs = values({specialization_.programs});
        common_ = scope_;

        program_.checks = open_section();
        for (const int check : specialization_.checks) {
            require(record_.checks[check].condition);
        }
        close_section();
        for (const int check : specialization_.checks) {
            program_.messages.push_back(values(record_.checks[check].values));
        }
        for (const Variant &variant : variants) {
            has_walk_ = specialization_.broadcasts || variant.planned;
            program_.choices[record_.kernel_devices[variant.kernel]].push_back(choice(variant));
            program_.serves[record_.kernel_devices[variant.kernel]] = true;
        }
        has_walk_ = false;
        const bool is_kernel = specialization_.paths.empty();
        for (const Path &path : is_kernel ? specialization_.shortcuts : specialization_.paths) {
            std::vector<int> conditions;
            for (const int guard : path.guards) {
                conditions.push_back(record_.guards[guard].condition);
            }
            for (const int check : path.checks) {
                conditions.push_back(record_.checks[check].condition);
                if (!is_kernel && program_.path_messages.count(check) == 0) {
                    program_.path_messages[check] = values(record_.checks[check].values);
                }
            }
            program_.paths.push_back(values(path.values, conditions));
            (is_kernel ? program_.has_shortcuts : program_.serves)[path.device] = true;
        }

        std::reverse(program_.constants_.begin(), program_.constants_.end());
        program_.register_count_ += static_cast<int>(program_.constants_.size());
    }

private:
    // A kernel's registers live on the caller's stack, and the compiler recurses.
    static constexpr size_t max_kernel_registers = 4096, max_function_registers = INT16_MAX;
    static constexpr int max_depth = 1024;

    // What a section has computed so far.
    struct Scope {
        std::unordered_map<int, Register> nodes;
        std::vector<int> groups;
        int next_register = 0;
    };

    Section open_section() {
        if (!program_.code_.empty()) {
            scope_ = common_;
        }
        conditions_ = 0;
        return static_cast<Section>(program_.code_.size());
    }

    void close_section() { emit(Code::stop, conditions_, unused_, unused_); }

    Values values(const std::vector<int> &nodes, const std::vector<int> &conditions = {}) {
        Values result{open_section(), {}};
        for (const int condition : conditions) {
            require(condition);
        }
        for (const int node : nodes) {
            result.registers.push_back(evaluate(node));
        }
        close_section();
        return result;
    }

    Choice choice(const Variant &variant) {
        Choice result{&variant, open_section(), {}, {}, false, {}, {}};
        for (const int guard : variant.guards) {
            require(record_.guards[guard].condition);
        }
        for (const int argument : variant.arguments) {
            const Node &node = record_.nodes[argument];
            if (node.operation == Operation::address || node.operation == Operation::scalar) {
                result.passed_whole.emplace_back(result.arguments.size(), node.first);
                result.arguments.push_back(program_.inputs[checked(node.first)]);
                continue;
            }
            if (node.moves_with >= 0) {
                result.moved.emplace_back(result.arguments.size(), node.moves_with);
            }
            result.arguments.push_back(evaluate(argument));
            result.takes_first_program |= result.arguments.back() == program_.first_program;
        }
        for (size_t axis = 0; axis < grid_rank; ++axis) {
            result.grid[axis] =
                axis < variant.grid.size() ? evaluate(variant.grid[axis]) : constant(1);
        }
        close_section();
        return result;
    }

    void require(int condition) {
        const Node &node = record_.nodes[condition];
        if (node.operation == Operation::less || node.operation == Operation::equal) {
            const Register left = evaluate(node.first), right = evaluate(node.second);
            emit(node.operation == Operation::less ? Code::require_less : Code::require_equal,
                 conditions_, left, right);
        } else {
            const Register value = evaluate(condition);
            emit(Code::require_less, conditions_, constant(0), value);
        }
        limit(++conditions_);
    }

    Register evaluate(int64_t position, int depth = 0) {
        if (depth > max_depth) {
            throw Malformed("an expression is nested too deeply");
        }
        const int key = static_cast<int>(position);
        if (const auto found = scope_.nodes.find(key); found != scope_.nodes.end()) {
            return found->second;
        }
        const Register result = compute(record_.nodes[key], depth);
        return scope_.nodes[key] = result;
    }

    Register compute(const Node &node, int depth) {
        switch (node.operation) {
        case Operation::constant:
            return constant(node.first);
        case Operation::first_program:
            return program_.first_program;
        case Operation::processors:
            program_.counts_processors = true;
            return program_.processors;
        case Operation::apart:
        case Operation::same_address:
            return of_function(node);
        case Operation::scalar:
            program_.inspected.insert(static_cast<int>(node.first));
            [[fallthrough]];
        case Operation::address:
            return program_.inputs[checked(node.first)];
        case Operation::size:
            return size_register(node.first, node.second);
        case Operation::stride:
            return size_register(node.first, node.second) + rank_of(node.first);
        case Operation::group_rank:
            return collapsed(node.first);
        case Operation::group_size:
        case Operation::group_stride: {
            const bool is_size = node.operation == Operation::group_size;
            if (node.second >= positions_in(record_.groups[node.first])) {
                return constant(is_size);
            }
            return collapsed(node.first) + 2 * node.second + (is_size ? 1 : 2);
        }
        case Operation::real:
            return real(node, depth);
        default:
            return node.operation < Operation::add ? walked(node) : arithmetic(node, depth);
        }
    }

    Register of_function(const Node &node) {
        if (specialization_.paths.empty() && specialization_.shortcuts.empty()) {
            throw Malformed("an expression of a kernel asks what only a function may");
        }
        const auto compare = [this](int64_t slot) {
            if (specialization_.parameters[checked(slot)].kind != Parameter::Kind::array) {
                throw Malformed("an expression asks for the address of a scalar");
            }
            return *program_.compared.insert(static_cast<int>(slot)).first;
        };
        const int slot = compare(node.first);
        if (node.operation == Operation::apart) {
            const auto found = program_.apart.find(slot);
            return found != program_.apart.end() ? found->second
                                                 : program_.apart[slot] = reserve({1});
        }
        const Register result = allocate(1);
        emit(Code::equal, result, program_.inputs[slot], program_.inputs[compare(node.second)]);
        return result;
    }

    Register walked(const Node &node) const {
        const bool of_array = node.operation == Operation::walk_stride;
        if (!has_walk_ || (of_array && specialization_.parameters[checked(node.first)].kind !=
                                           Parameter::Kind::array)) {
            throw Malformed("an expression names a walk that there is not");
        }
        switch (node.operation) {
        case Operation::walk_rank:
            return program_.walk + WalkRegisters::rank;
        case Operation::walk_count:
            return program_.walk + WalkRegisters::element_count;
        case Operation::walk_copies:
            return program_.walk + WalkRegisters::copied_bytes;
        case Operation::walk_size:
            return program_.walk + WalkRegisters::sizes + node.first;
        case Operation::walk_multiplier:
            return program_.walk + WalkRegisters::multipliers + node.first;
        case Operation::walk_shift:
            return program_.walk + WalkRegisters::shifts + node.first;
        default:
            return program_.inputs[node.first] + ArrayRegisters::walk_strides + node.second;
        }
    }

    Register real(const Node &node, int depth) {
        const Register left = evaluate(node.first, depth + 1);
        Register right = evaluate(node.second, depth + 1);
        if (node.real == RealOperation::scalar) {
            const Node &scalar = record_.nodes[node.first];
            if (scalar.operation != Operation::scalar) {
                throw Malformed("an expression takes something else for a scalar");
            }
            right = constant(specialization_.parameters[scalar.first].dtype);
        }
        const Register result = allocate(1);
        emit(Code::real, result, left, right);
        emit(Code::real, static_cast<int>(node.real), unused_, unused_);
        return result;
    }

    Register arithmetic(const Node &node, int depth) {
        constexpr Code codes[] = {Code::add,     Code::multiply, Code::floor_divide, Code::modulo,
                                  Code::minimum, Code::maximum,  Code::less,         Code::equal};
        Code code = codes[static_cast<int>(node.operation) - static_cast<int>(Operation::add)];
        const Register left = evaluate(node.first, depth + 1);
        const int64_t divisor = record_.nodes[node.second].power_of_two();
        Register right;
        if (code == Code::floor_divide && divisor != 0) {
            code = Code::shift;
            right = constant(__builtin_ctzll(divisor));
        } else if (code == Code::modulo && divisor != 0) {
            code = Code::mask;
            right = constant(divisor - 1);
        } else {
            right = evaluate(node.second, depth + 1);
        }
        const Register result = allocate(1);
        emit(code, result, left, right);
        return result;
    }

    // A group is collapsed at most once in a call, whichever section first asks for it.
    Register collapsed(int64_t position) {
        const auto [entry, is_new] = groups_.emplace(position, program_.groups_.size());
        if (is_new) {
            const Group &group = record_.groups[position];
            std::vector<int64_t> defaults = {0, 1, 1};
            for (int index = 1; index < positions_in(group); ++index) {
                defaults.insert(defaults.end(), {1, 0});
            }
            Collapse collapse{{}, rank_of(group.parameter), reserve(defaults)};
            for (const int dimension : group.dimensions) {
                collapse.sizes.push_back(size_register(group.parameter, dimension));
            }
            program_.groups_.push_back(std::move(collapse));
        }
        const int group = entry->second;
        if (std::count(scope_.groups.begin(), scope_.groups.end(), group) == 0) {
            scope_.groups.push_back(group);
            emit(Code::collapse, group, unused_, unused_);
        }
        return program_.groups_[group].output;
    }

    static int positions_in(const Group &group) {
        return std::max(static_cast<int>(group.dimensions.size()), 1);
    }

    size_t checked(size_t parameter) const {
        if (parameter >= specialization_.parameters.size()) {
            throw Malformed("an expression names a parameter that there is not");
        }
        return parameter;
    }

    int rank_of(int64_t parameter) const {
        return static_cast<int>(specialization_.parameters[checked(parameter)].shape.size());
    }

    Register size_register(int64_t parameter, int64_t dimension) const {
        if (dimension >= rank_of(parameter)) {
            throw Malformed("an expression names a dimension that its array lacks");
        }
        return program_.inputs[parameter] + 1 + dimension;
    }

    Register constant(int64_t value) {
        const auto found = constants_.find(value);
        return found != constants_.end() ? found->second : constants_[value] = reserve({value});
    }

    // Registers that each call starts with these values in. Returns the lowest.
    Register reserve(const std::vector<int64_t> &values) {
        program_.constants_.insert(program_.constants_.end(), values.rbegin(), values.rend());
        return -limit(program_.constants_.size());
    }

    Register allocate(size_t count) {
        const int first = scope_.next_register;
        scope_.next_register = limit(first + count);
        program_.register_count_ = std::max(program_.register_count_, scope_.next_register);
        return first;
    }

    int limit(size_t count) const {
        const bool is_kernel = specialization_.paths.empty();
        const size_t most = is_kernel ? max_kernel_registers : max_function_registers;
        if (count > most) {
            throw Malformed(std::string(is_kernel ? "a variant" : "a function") +
                            " needs more than " + std::to_string(most) + " values");
        }
        return static_cast<int>(count);
    }

    void emit(Code code, int result, Register left, Register right) {
        program_.code_.push_back({code, static_cast<Register>(result), left, right});
    }

    const Record &record_;
    const Specialization &specialization_;
    Program &program_;
    // Whether the walk's registers are set when the section that is being compiled runs.
    bool has_walk_ = specialization_.broadcasts;
    Scope common_, scope_;
    std::unordered_map<int64_t, Register> constants_;
    std::unordered_map<int64_t, int> groups_;
    // Every instruction reads two registers. This one stands in where it needs none.
    Register unused_ = 0;
    int conditions_ = 0;
};

Program::Program(const Record &record, const Specialization &specialization) {
    Compiler(record, specialization, *this).compile();
}

} // namespace ninetoothed::core
