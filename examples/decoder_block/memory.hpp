// Memory on the CPU or the GPU. A program that has the CUDA toolkit would use cudaMalloc instead.
#pragma once

#include <cstddef>
#include <memory>

// Whether there is a GPU. If so, this thread may use the first.
bool open_gpu();

std::shared_ptr<void> allocate(int device, size_t size);

// Either side may be on the device. It waits for the device's earlier work.
void copy(int device, void *to, const void *from, size_t size);
