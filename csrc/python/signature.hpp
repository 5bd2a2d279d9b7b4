// The parameters of a callable, and the arrays of one call.
#pragma once

#include "python/arrays.hpp"
#include "python/callable.hpp"

#include <initializer_list>
#include <string>
#include <vector>

namespace ninetoothed::python {

constexpr size_t max_parameters = 128;

class Signature {
public:
    // Adds a parameter, or raises.
    bool append(const char *name);

    size_t size() const noexcept { return names_.size(); }
    const char *name(size_t position) const noexcept { return names_[position].c_str(); }

    // One value for each parameter, in `spare` if they have to be reordered. Null after TypeError.
    PyObject *const *bind(const Arguments &arguments, PyObject **spare) const {
        const bool in_order =
            !arguments.keywords && static_cast<size_t>(arguments.positional_count) == size();
        return in_order && size() > 0 ? arguments.values : bind_by_name(arguments, spare);
    }

    std::string function;

private:
    PyObject *const *bind_by_name(const Arguments &arguments, PyObject **spare) const;
    PyObject *const *refuse(const std::string &complaint) const;

    std::vector<std::string> names_;
};

// The position of `word` in `words`, or -1 after ValueError.
int find_word(const char *word, std::initializer_list<const char *> words) noexcept;

// Up to `max_parameters` views, of which only those in use cost any time.
class ArrayViews {
public:
    ArrayViews() noexcept {}
    ~ArrayViews() {
        for (size_t index = 0; index < size_; ++index) {
            views_[index].~ArrayView();
        }
    }

    // Null after an exception.
    const ArrayView *open(PyObject *object, const char *name) noexcept {
        auto *view = new (&views_[size_++]) ArrayView;
        return view->open(object, name) ? view : nullptr;
    }

    const ArrayView &operator[](size_t index) const noexcept { return views_[index]; }

private:
    size_t size_ = 0;
    union {
        ArrayView views_[max_parameters];
    };
};

} // namespace ninetoothed::python
