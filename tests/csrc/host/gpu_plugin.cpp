// An operator whose tables lie in the plugin and are never released, as generated ones do.
#include "../launcher/fill.hpp"

extern "C" [[gnu::visibility("default")]] int fill_on_gpu(int64_t count) {
    static char record[2048];
    static void *state;
    static const NineToothedImage image = cubin(90);
    static const NineToothedKernelCode kernels[3] = {{&image, nullptr, 1, 0}};
    fill_record().copy(record, sizeof record - 1);
    const NineToothedOperator tables = {1, 3, record, kernels, &state, nullptr, nullptr};

    void *data = reinterpret_cast<void *>(0x1000);
    const NineToothedArray out = {data, NINETOOTHED_CUDA, NINETOOTHED_INT32, 1, &count, nullptr, 0};
    const void *arguments[] = {&out, &count};
    return ninetoothed_operator_run(&tables, nullptr, arguments, nullptr) == NINETOOTHED_SUCCESS;
}
