#include "core/record.hpp"

#include "core/array.hpp"
#include "core/device.hpp"
#include "core/error.hpp"
#include "core/needed.hpp"
#include "core/record_reading.hpp"

#include <algorithm>
#include <climits>
#include <cstdio>

namespace ninetoothed::core {
namespace {

constexpr int supported_format = 2;
constexpr size_t max_arguments = 1024;

int read_key(const Json &json) {
    return static_cast<int>(json.integer(INT_MIN, INT_MAX));
}

Slot read_slot(const Json &json) {
    return {json["name"].string(),
            read_word<Slot::Type>(json["type"], {"array", "double", "int64", "omitted"})};
}

GridParameter read_grid_parameter(const Json &json) {
    return {json["name"].string(), json["open"].boolean(),
            read_each(json["values"], [](const Json &value) {
                return GridParameter::Value{read_key(value["key"]), value["spelling"].string()};
            })};
}

// Steps and points share nodes, so it is for `Program` to check which parameter one names.
Node read_node(const Json &json, const Record &record) {
    using Operation = Node::Operation;
    const auto operation = read_word<Operation>(
        json.item(0), {"constant",   "first_program",   "processors", "address",     "scalar",
                       "apart",      "same_address",    "size",       "stride",      "group_rank",
                       "group_size", "group_stride",    "walk_rank",  "walk_count",  "walk_copies",
                       "walk_size",  "walk_multiplier", "walk_shift", "walk_stride", "add",
                       "multiply",   "floor_divide",    "modulo",     "minimum",     "maximum",
                       "less",       "equal",           "real"});
    const auto position = [&](int index, size_t size) { return json.item(index).position(size); };
    switch (operation) {
    case Operation::constant:
        return {operation, json.item(1).integer(), 0};
    case Operation::first_program:
    case Operation::processors:
    case Operation::walk_rank:
    case Operation::walk_count:
    case Operation::walk_copies:
        return {operation, 0, 0};
    case Operation::same_address:
        return {operation, position(1, max_arguments), position(2, max_arguments)};
    case Operation::apart:
    case Operation::address:
    case Operation::scalar:
        return {operation, position(1, max_arguments), 0};
    case Operation::walk_size:
    case Operation::walk_multiplier:
    case Operation::walk_shift:
        return {operation, position(1, max_ndim), 0};
    case Operation::walk_stride:
    case Operation::size:
    case Operation::stride:
        return {operation, position(1, max_arguments), position(2, max_ndim)};
    case Operation::group_rank:
        return {operation, position(1, record.groups.size()), 0};
    case Operation::group_size:
    case Operation::group_stride:
        return {operation, position(1, record.groups.size()), position(2, INT_MAX)};
    case Operation::real:
        return {operation, position(1, record.nodes.size()), position(2, record.nodes.size()),
                read_real_operation(json.item(3))};
    default:
        return {operation, position(1, record.nodes.size()), position(2, record.nodes.size())};
    }
}

int find_what_moves(const Node &node, const std::vector<Node> &nodes) {
    using Operation = Node::Operation;
    if (node.operation == Operation::address) {
        return static_cast<int>(node.first);
    }
    if (node.operation != Operation::add && node.operation != Operation::multiply) {
        return -1;
    }
    const Node &left = nodes[node.first], &right = nodes[node.second];
    if (node.operation == Operation::add) {
        const auto [lower, higher] = std::minmax(left.moves_with, right.moves_with);
        return lower < 0 ? higher : -1;
    }
    const bool rounds = left.operation == Operation::floor_divide && right.power_of_two() != 0 &&
                        right.power_of_two() == nodes[left.second].power_of_two();
    return rounds ? nodes[left.first].moves_with : -1;
}

std::optional<Footprint> read_footprint(const Json *json) {
    if (!json) {
        return std::nullopt;
    }
    const auto list = [&](const char *name) { return read_positions((*json)[name], INT_MAX); };
    const auto reach =
        read_word<Footprint::Reach>((*json)["reach"], {"arranged", "indexed", "jagged"});
    return Footprint{reach,          (*json)["filled"].boolean(),
                     list("alike"),  list("after"),
                     list("looped"), list("stepped")};
}

Parameter read_parameter(const Json &json) {
    const bool read = json["read"].boolean(), written = json["written"].boolean();
    const Json *returned = json.find("returned");
    const auto kind = read_word<Parameter::Kind>(json["kind"], {"array", "scalar", "constant"});
    return {kind,
            kind == Parameter::Kind::constant ? -1 : json["dtype"].position(data_type_count),
            read_each(json["shape"],
                      [](const Json &size) {
                          return size.is_null() ? Parameter::any_size : size.integer(0);
                      }),
            read || written,
            read,
            written,
            read_footprint(json.find("footprint")),
            true,
            returned && returned->boolean()};
}

bool suits(const Slot &slot, const Parameter &parameter) {
    if (parameter.kind == Parameter::Kind::array) {
        return slot.type == Slot::Type::array && parameter.shape.size() <= max_ndim;
    }
    const Slot::Type unfit =
        parameter.kind == Parameter::Kind::scalar ? Slot::Type::omitted : Slot::Type::array;
    return parameter.shape.empty() && slot.type != unfit;
}

TensorMap read_tensor_map(const Json &json) {
    TensorMap map{json["position"].position(max_arguments),
                  static_cast<int>(json["element_size"].integer(1, 8)), json["swizzle"].position(4),
                  read_positions(json["box"], INT_MAX)};
    if (map.box.empty() || map.box.size() > TensorMap::max_rank) {
        throw Malformed("a tensor map has too few or too many dimensions");
    }
    return map;
}

LaunchNeeds read_needs(const Json &kernel) {
    const Json *persistent = kernel.find("persistent"), *maps = kernel.find("tensor_maps");
    const Json *waits = kernel.find("waits");
    if (maps && maps->items().size() > max_arguments) {
        throw Malformed("a kernel has too many tensor maps");
    }
    return {persistent && persistent->boolean(),
            maps ? read_each(*maps, read_tensor_map) : std::vector<TensorMap>(),
            waits && waits->boolean()};
}

std::vector<TooLarge> read_too_large(const Json &kernel) {
    const auto read = [](const Json &json) {
        return TooLarge{json["architecture"].position(INT_MAX), json["reason"].string()};
    };
    const Json *list = kernel.find("too_large");
    return list ? read_each(*list, read) : std::vector<TooLarge>();
}

Variant read_variant(const Json &json, const Record &record) {
    Variant variant{json["name"].string(), json["kernel"].position(record.kernel_devices.size()),
                    read_positions(json["guards"], record.guards.size()),
                    read_positions(json["arguments"], record.nodes.size()),
                    read_positions(json["grid"], record.nodes.size())};
    if (variant.arguments.size() > max_arguments || variant.grid.size() > grid_rank) {
        throw Malformed("the variant " + variant.name + " has too many arguments or axes");
    }
    if (const Json *candidate = json.find("candidate")) {
        variant.candidate = candidate->position(INT_MAX);
    }
    if (const Json *planned = json.find("planned")) {
        variant.planned = planned->boolean();
    }
    for (const TensorMap &map : record.kernel_needs[variant.kernel].tensor_maps) {
        if (map.position + 2 * map.box.size() >= variant.arguments.size()) {
            throw Malformed("the variant " + variant.name + " lacks the arguments of a tensor map");
        }
    }
    return variant;
}

TunedEntry read_tuned_entry(const Json &json, const std::vector<Parameter> &parameters) {
    const auto read_shape = [](const Json &shape) {
        return read_each(shape, [](const Json &size) { return size.integer(1); });
    };
    TunedEntry entry{read_word<int>(json["device"], device_names),
                     json["architecture"].position(INT_MAX), read_each(json["shapes"], read_shape),
                     read_positions(json["candidates"], INT_MAX), json["description"].string()};
    if (const Json *reach = json.find("reach")) {
        entry.reach = reach->integer(0);
    }
    bool suited = entry.shapes.size() == parameters.size();
    for (size_t slot = 0; suited && slot < parameters.size(); ++slot) {
        suited = entry.shapes[slot].size() <= parameters[slot].shape.size();
    }
    if (!suited) {
        throw Malformed("tuned shapes are not those of their point");
    }
    return entry;
}

Specialization read_specialization(const Json &json, const Record &record) {
    const auto broadcasts = json.find("broadcasts");
    Specialization specialization{
        read_each(json["parameters"], read_parameter),
        read_positions(json["checks"], record.checks.size()),
        json["programs"].position(record.nodes.size()),
        read_each(json["variants"], [&](const Json &item) { return read_variant(item, record); }),
        broadcasts && broadcasts->boolean()};
    if (const Json *optional_checks = json.find("optional_checks")) {
        specialization.optional_checks = optional_checks->boolean();
    }
    if (const Json *tuned = json.find("tuned")) {
        specialization.tuned = read_each(*tuned, [&](const Json &entry) {
            return read_tuned_entry(entry, specialization.parameters);
        });
    }
    return specialization;
}

Specialization read_of_point(const Json &json, const Record &record) {
    Specialization specialization = read_specialization(json, record);
    bool suited = specialization.parameters.size() == record.slots.size();
    for (size_t index = 0; suited && index < record.slots.size(); ++index) {
        suited = suits(record.slots[index], specialization.parameters[index]);
    }
    if (!suited) {
        throw Malformed("a point's parameters are not the operator's");
    }
    return specialization;
}

Specialization read_callee(const Json &json, const Record &record) {
    Specialization callee = read_specialization(json, record);
    callee.is_callee = true;
    callee.name = json["name"].string();
    for (const Json &parameter : json["parameters"].items()) {
        callee.parameter_names.push_back(parameter["name"].string());
    }
    for (const Parameter &parameter : callee.parameters) {
        if (parameter.shape.size() > (parameter.kind == Parameter::Kind::array ? max_ndim : 0)) {
            throw Malformed("a parameter of " + callee.name + " has too many dimensions");
        }
    }
    return callee;
}

// Their steps can only name the callees that have been read, so none leads back to itself.
void read_shortcuts(const Json &json, const Record &record, Specialization &kernel,
                    size_t first_callee) {
    const Json *shortcuts = json.find("shortcuts");
    if (!shortcuts) {
        return;
    }
    if (kernel.broadcasts || kernel.variants.empty()) {
        throw Malformed("a point has shortcuts, but no variants to fall back on");
    }
    kernel.shortcuts = read_each(*shortcuts, [&](const Json &path) {
        return read_path(path, record, kernel, first_callee);
    });
}

// After the points, which may not name a callee.
void read_functions(const Json &json, Record &record) {
    const size_t first_callee = record.specializations.size();
    if (const Json *callees = json.find("callees")) {
        for (const Json &item : callees->items()) {
            Specialization callee = read_callee(item, record);
            read_shortcuts(item, record, callee, first_callee);
            record.specializations.push_back(std::move(callee));
        }
    }
    for (size_t index = 0; index < first_callee; ++index) {
        read_shortcuts(json["specializations"].item(index), record, record.specializations[index],
                       first_callee);
        const Json *paths = json["specializations"].item(index).find("paths");
        if (!paths) {
            continue;
        }
        Specialization &function = record.specializations[index];
        if (function.broadcasts || !function.variants.empty()) {
            throw Malformed("a point has both paths and variants");
        }
        record.has_paths = true;
        function.paths = read_each(*paths, [&](const Json &path) {
            return read_path(path, record, function, first_callee);
        });
    }
}

Point read_point(const Json &json, const Record &record) {
    if (json["keys"].items().size() != record.grid.size()) {
        throw Malformed("a point's keys are not the grid's");
    }
    return {read_each(json["keys"], read_key),
            json["specialization"].position(record.specializations.size())};
}

Group read_group(const Json &json) {
    if (json["dimensions"].items().size() > max_ndim) {
        throw Malformed("a group has too many dimensions");
    }
    return {json["parameter"].position(max_arguments),
            read_positions(json["dimensions"], max_ndim)};
}

} // namespace

NineToothedResult read_record(const char *text, Record &record) {
    // Before parsing, since a newer record may use more of JSON than we read.
    long long format = 0;
    if (std::sscanf(text, "{\"ninetoothed_launch_record\":%9lld", &format) != 1 || format < 1) {
        throw Malformed("it does not start with its format");
    }
    if (format > supported_format) {
        return fail(NINETOOTHED_INTERNAL_ERROR,
                    "the operator was built by a newer NineToothed: its launch record has format "
                    "%lld, and this libninetoothed reads format %d; upgrade libninetoothed",
                    format, supported_format);
    }

    const Json json = Json::parse(text);
    const auto read_table = [&](const char *name, auto read) {
        return read_each(json[name], [&](const Json &item) { return read(item, record); });
    };
    record.name = json["name"].string();
    record.slots = read_each(json["parameters"], read_slot);
    record.grid = read_each(json["grid"], read_grid_parameter);
    record.groups = read_each(json["groups"], read_group);
    for (const Json &node : json["nodes"].items()) {
        Node read = read_node(node, record);
        read.moves_with = find_what_moves(read, record.nodes);
        record.nodes.push_back(read);
    }
    record.guards = read_each(json["guards"], [&](const Json &guard) {
        return Guard{guard["condition"].position(record.nodes.size()),
                     guard["description"].string()};
    });
    record.checks = read_each(json["checks"], [&](const Json &check) {
        return Check{check["condition"].position(record.nodes.size()), check["message"].string(),
                     read_positions(check["values"], record.nodes.size())};
    });
    record.kernel_devices = read_each(json["kernels"], [](const Json &kernel) {
        return read_word<int>(kernel["device"], device_names);
    });
    record.kernel_needs = read_each(json["kernels"], read_needs);
    record.kernel_too_large = read_each(json["kernels"], read_too_large);
    record.specializations = read_table("specializations", read_of_point);
    record.points = read_table("points", read_point);
    read_functions(json, record);
    mark_needed_parameters(record);
    return NINETOOTHED_SUCCESS;
}

} // namespace ninetoothed::core
