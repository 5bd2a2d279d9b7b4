#include "python/dispatcher.hpp"

#include <cstring>

namespace ninetoothed::python {
namespace {

// Kinds of scalar, as Triton types them, and then of constant.
enum Tag : int64_t { boolean, int32, int64, uint64, real, integer, object };

// False, with no exception, unless the value is a Python number that a kernel can take.
bool find_scalar_tag(PyObject *value, Tag &tag) noexcept {
    if (PyBool_Check(value)) {
        tag = boolean;
    } else if (PyLong_Check(value)) {
        int overflow;
        const long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        tag = overflow ? uint64 : number == static_cast<int32_t>(number) ? int32 : int64;
    } else if (PyFloat_Check(value)) {
        tag = real;
    } else {
        return false;
    }
    return true;
}

} // namespace

// All that decides which operator serves a call.
class Dispatcher::Key {
public:
    void append(int64_t word) noexcept { words_[size_++] = word; }

    std::string_view bytes() const noexcept {
        return {reinterpret_cast<const char *>(words_), sizeof(int64_t) * size_};
    }

private:
    size_t size_ = 0;
    int64_t words_[max_parameters * (1 + 2 * NINETOOTHED_MAX_NDIM)];
};

bool Dispatcher::initialize(PyObject *args, PyObject *kwargs) {
    static const char *keywords[] = {"name", "parameters", "key_layouts", nullptr};
    const char *function;
    PyObject *parameters;
    int key_layouts = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "sO!|$p", const_cast<char **>(keywords),
                                     &function, &PyList_Type, &parameters, &key_layouts)) {
        return false;
    }
    signature_.function = function;
    key_layouts_ = key_layouts;
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(parameters); ++index) {
        const char *name, *word;
        PyObject *dimensions;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(parameters, index), "ssO!", &name, &word,
                              &PyTuple_Type, &dimensions)) {
            return false;
        }
        const int role = find_word(word, {"array", "scalar", "constant"});
        if (role < 0 || !signature_.append(name)) {
            return false;
        }
        uint32_t constant_sizes = 0;
        for (Py_ssize_t item = 0; item < PyTuple_GET_SIZE(dimensions); ++item) {
            const size_t dimension = PyLong_AsSize_t(PyTuple_GET_ITEM(dimensions, item));
            if (PyErr_Occurred()) {
                return false;
            }
            constant_sizes |= dimension < NINETOOTHED_MAX_NDIM ? 1u << dimension : 0;
        }
        parameters_.push_back({static_cast<Role>(role), constant_sizes});
    }
    constants_.reset(PyDict_New());
    return constants_ != nullptr;
}

int Dispatcher::traverse(visitproc visit, void *arg) const noexcept {
    Py_VISIT(constants_.get());
    for (const auto &[key, entry] : operators_) {
        Py_VISIT(entry.object.get());
    }
    return 0;
}

PyObject *Dispatcher::call(PyObject *self, const Arguments &arguments) {
    PyObject *spare[max_parameters];
    if (PyObject *const *values = signature_.bind(arguments, spare)) {
        ArrayViews views;
        Key key;
        if (read(values, false, views, key)) {
            if (const auto found = operators_.find(key.bytes()); found != operators_.end()) {
                return found->second.body->run(found->second.object.get(), values, views);
            }
        }
    }
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
        return nullptr;
    }
    PyErr_Clear();
    return call_slowly(self, arguments);
}

[[gnu::noinline]] PyObject *Dispatcher::call_slowly(PyObject *self, const Arguments &arguments) {
    const Reference normalize(PyObject_GetAttrString(self, "_normalize"));
    const Reference normalized(normalize ? PyObject_Vectorcall(normalize.get(), arguments.values,
                                                               arguments.positional_count,
                                                               arguments.keywords)
                                         : nullptr);
    // An operator function is being traced, and has taken the call for a step.
    if (normalized.get() == Py_None) {
        Py_RETURN_NONE;
    }
    const Reference tuple(normalized ? PySequence_Tuple(normalized.get()) : nullptr);
    if (!tuple) {
        return nullptr;
    }
    PyObject *spare[max_parameters];
    PyObject *const *values =
        signature_.bind({PySequence_Fast_ITEMS(tuple.get()), Py_SIZE(tuple.get()), nullptr}, spare);
    ArrayViews views;
    Key key;
    if (!values || !read(values, true, views, key)) {
        return nullptr;
    }
    const auto found = operators_.find(key.bytes());
    const Entry *entry =
        found != operators_.end() ? &found->second : specialize(self, tuple.get(), key.bytes());
    return entry ? entry->body->run(entry->object.get(), values, views) : nullptr;
}

// Before `_normalize` has seen the values, this may fail without an exception.
bool Dispatcher::read(PyObject *const *values, bool normalized, ArrayViews &views, Key &key) {
    for (size_t position = 0; position < parameters_.size(); ++position) {
        const Parameter parameter = parameters_[position];
        PyObject *value = values[position];
        if (parameter.role == Role::constant) {
            if (!read_constant(value, normalized, key)) {
                return false;
            }
        } else if (parameter.role == Role::scalar) {
            Tag tag;
            if (!find_scalar_tag(value, tag)) {
                if (normalized) {
                    PyErr_Format(PyExc_TypeError, "`%s` must be a number, not %s",
                                 signature_.name(position), Py_TYPE(value)->tp_name);
                }
                return false;
            }
            key.append(tag);
        } else if (const ArrayView *view = views.open(value, signature_.name(position))) {
            const NineToothedArray &array = view->array;
            key.append(int64_t{array.device_index} << 32 | view->meta << 24 | array.device << 16 |
                       array.dtype << 8 | array.ndim);
            for (int axis = 0; axis < array.ndim; ++axis) {
                if (key_layouts_ || (parameter.constant_sizes >> axis & 1) != 0) {
                    key.append(array.shape[axis]);
                }
                if (key_layouts_) {
                    key.append(array.strides[axis]);
                }
            }
        } else {
            return false;
        }
    }
    return true;
}

bool Dispatcher::read_constant(PyObject *value, bool normalized, Key &key) {
    // The tag keeps 1, 1.0 and True apart, and the bits keep 0.0 and -0.0 apart.
    if (Tag tag; find_scalar_tag(value, tag) && tag != uint64) {
        int64_t bits;
        if (tag == real) {
            const double number = PyFloat_AS_DOUBLE(value);
            std::memcpy(&bits, &number, sizeof bits);
        } else {
            bits = PyLong_AsLongLong(value);
        }
        key.append(tag == boolean || tag == real ? tag : integer);
        key.append(bits);
        return true;
    }
    if (!normalized && value != Py_None && !PyUnicode_CheckExact(value)) {
        return false;
    }
    const Reference typed(PyTuple_Pack(2, Py_TYPE(value), value));
    const Reference next(PyLong_FromSsize_t(PyDict_GET_SIZE(constants_.get())));
    PyObject *number =
        typed && next ? PyDict_SetDefault(constants_.get(), typed.get(), next.get()) : nullptr;
    if (number) {
        key.append(object);
        key.append(PyLong_AsLongLong(number));
    }
    return number != nullptr;
}

const Dispatcher::Entry *Dispatcher::specialize(PyObject *self, PyObject *values,
                                                std::string_view key) {
    const Reference method(PyObject_GetAttrString(self, "_specialize"));
    Reference answer(method ? PyObject_Call(method.get(), values, nullptr) : nullptr);
    Operator *body = answer ? Callable<Operator>::body_of(answer.get()) : nullptr;
    if (!body) {
        return nullptr;
    }
    const size_t count = body->signature().size();
    bool agrees = count <= parameters_.size();
    for (size_t position = 0; agrees && position < count; ++position) {
        agrees = body->takes_array(position) == (parameters_[position].role == Role::array);
    }
    if (!agrees) {
        PyErr_Format(PyExc_TypeError, "the operator for %s has other parameters than it",
                     signature_.function.c_str());
        return nullptr;
    }
    auto copy = std::make_unique<char[]>(key.size());
    const std::string_view kept(copy.get(), key.copy(copy.get(), key.size()));
    // Another thread may have entered the key meanwhile, and then its operator stays.
    return &operators_.try_emplace(kept, Entry{std::move(copy), std::move(answer), body})
                .first->second;
}

} // namespace ninetoothed::python
