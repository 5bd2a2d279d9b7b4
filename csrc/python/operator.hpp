// `_native.Operator`: `<op>_run` as a Python callable. See _native.pyi.
#pragma once

#include "python/signature.hpp"

#include <ninetoothed/operator.h>

#include <list>

namespace ninetoothed::python {

class Operator {
public:
    ~Operator();

    bool initialize(PyObject *args, PyObject *kwargs);
    PyObject *call(PyObject *self, const Arguments &arguments);
    int traverse(visitproc visit, void *arg) const noexcept;

    // Runs on one value for each parameter of the signature, whose arrays are open, in order.
    PyObject *run(PyObject *self, PyObject *const *values, const ArrayViews &views) noexcept;

    PyObject *preload(NineToothedStream stream) noexcept;

    const Signature &signature() const noexcept { return signature_; }
    bool takes_array(size_t position) const noexcept { return is_array_[position]; }

private:
    // The first three are arrays. The caller passes no value for an omitted parameter.
    enum class Role {
        measured,
        read,
        written,
        real,
        integer,
        unsigned_,
        ignored,
        omitted,
        key,
        float_key
    };

    // Code from `compile`, and the Python object that owns its bytes.
    struct Compiled {
        Reference owner;
        std::vector<NineToothedImage> images;
        const NineToothedCpuKernel *cpu_kernel = nullptr;
    };

    static NineToothedResult compile(void *context, int32_t kernel, int32_t architecture,
                                     NineToothedKernelCode *code) noexcept;
    bool compile_in_python(int32_t kernel, int32_t architecture, NineToothedKernelCode &code);
    bool read_key(PyObject *self, PyObject *value, const char *name, Role role,
                  int &key) const noexcept;

    Signature signature_;
    std::vector<Role> roles_;
    std::vector<char> is_array_;
    std::string record_;
    void *state_ = nullptr;
    NineToothedOperator tables_ = {};
    Reference compiler_;
    std::list<Compiled> compiled_;
};

} // namespace ninetoothed::python
