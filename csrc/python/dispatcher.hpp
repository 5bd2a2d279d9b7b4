// `_native.Dispatcher`: finds the operator that suits a just-in-time call. See _native.pyi.
#pragma once

#include "python/operator.hpp"

#include <string_view>
#include <unordered_map>

namespace ninetoothed::python {

class Dispatcher {
public:
    bool initialize(PyObject *args, PyObject *kwargs);
    PyObject *call(PyObject *self, const Arguments &arguments);
    int traverse(visitproc visit, void *arg) const noexcept;

private:
    enum class Role { array, scalar, constant };

    struct Parameter {
        Role role;
        // A bit for each dimension whose size is compiled in.
        uint32_t constant_sizes;
    };

    struct Entry {
        // What the table's key points into.
        std::unique_ptr<char[]> key;
        Reference object;
        Operator *body;
    };

    class Key;

    bool read(PyObject *const *values, bool normalized, ArrayViews &views, Key &key);
    bool read_constant(PyObject *value, bool normalized, Key &key);
    PyObject *call_slowly(PyObject *self, const Arguments &arguments);
    const Entry *specialize(PyObject *self, PyObject *values, std::string_view key);

    Signature signature_;
    std::vector<Parameter> parameters_;
    bool key_layouts_ = false;
    // Numbers each (type, value) of the constants that are not numbers themselves.
    Reference constants_;
    // Nothing is ever removed, so an entry stays valid while its call runs without the GIL.
    std::unordered_map<std::string_view, Entry> operators_;
};

} // namespace ninetoothed::python
