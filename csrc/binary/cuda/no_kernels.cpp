// Stands in for the generated file when NINETOOTHED_CUDA_ARCHITECTURES is off.
#include <ninetoothed/operator.h>

extern "C" const NineToothedOperator *ninetoothed_binary_gpu_operator() {
    return nullptr;
}
