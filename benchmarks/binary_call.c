/* The cost of a small call from C. binary.py builds this as a library and times it. */
#include <ninetoothed.h>

#include <stddef.h>

/* Adds `a` and `b` into `c`, `calls` times. The plan is made once if `planned`. */
NineToothedResult add_repeatedly(void *c, void *a, void *b, int64_t count, int dtype, int planned,
                                 int calls) {
    const NineToothedArray c_array = {c, NINETOOTHED_CPU, dtype, 1, &count, NULL, 0};
    NineToothedArray a_array = c_array, b_array = c_array;
    a_array.data = a;
    b_array.data = b;

    NineToothedBinary *plan;
    NineToothedResult result =
        ninetoothed_binary_create(&plan, NINETOOTHED_OP_ADD, &c_array, &a_array, &b_array);
    for (int call = 0; call < calls && result == NINETOOTHED_SUCCESS; ++call) {
        result = planned
                     ? ninetoothed_binary_calculate(plan, c, a, b, NULL)
                     : ninetoothed_binary(NINETOOTHED_OP_ADD, &c_array, &a_array, &b_array, NULL);
    }
    ninetoothed_binary_destroy(plan);
    return result;
}
