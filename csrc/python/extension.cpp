// The start-up of a user's extension module. python/ninetoothed/_package/extension.py writes the
// rest.
#include "python/operator.hpp"

namespace ninetoothed::python {
namespace {

PyObject *preload(PyObject *, PyObject *arguments) {
    PyObject *object;
    unsigned long long stream;
    if (!PyArg_ParseTuple(arguments, "OK", &object, &stream)) {
        return nullptr;
    }
    Operator *body = Callable<Operator>::body_of(object);
    return body ? body->preload(reinterpret_cast<NineToothedStream>(stream)) : nullptr;
}

// The record and the address of each.
Reference list_of(const NineToothedOperator *const *operators, int count) {
    Reference list(PyList_New(count));
    for (int index = 0; list && index < count; ++index) {
        auto *tables = const_cast<NineToothedOperator *>(operators[index]);
        PyObject *pair = Py_BuildValue("sN", tables->record, PyLong_FromVoidPtr(tables));
        if (!pair) {
            return nullptr;
        }
        PyList_SET_ITEM(list.get(), index, pair);
    }
    return list;
}

// Each module links a copy of this file.
PyMethodDef preload_definition = {"preload", preload, METH_VARARGS, nullptr};
PyModuleDef module_definition = {
    PyModuleDef_HEAD_INIT, nullptr, nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};

// Runs the script, which gives the module its operators.
bool fill(PyObject *module, const char *script, PyObject *operators) {
    const Reference scope(Py_BuildValue(
        "{sN sO sO sO sN sN}", "__name__", PyModule_GetNameObject(module), "__builtins__",
        PyEval_GetBuiltins(), "module", module, "operators", operators, "NativeOperator",
        Callable<Operator>::create_type("ninetoothed.Operator"), "preload",
        PyCFunction_New(&preload_definition, nullptr)));
    const Reference code(scope ? Py_CompileString(script, "<ninetoothed>", Py_file_input)
                               : nullptr);
    return code && Reference(PyEval_EvalCode(code.get(), scope.get(), scope.get()));
}

} // namespace

extern "C" void *ninetoothed_python_module(const char *name, const char *script,
                                           const NineToothedOperator *const *operators, int count) {
    module_definition.m_name = name;
    Reference module(PyModule_Create(&module_definition));
    const Reference list(module ? list_of(operators, count) : nullptr);
    return list && fill(module.get(), script, list.get()) ? module.release() : nullptr;
}

} // namespace ninetoothed::python
