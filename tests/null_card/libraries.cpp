// cuBLAS and cuDNN, with the arguments that matter here; a C function may ignore its last ones.
// cuDNN accepts every graph, so its own limits are not tested.

#include <cudnn_version.h>
#include <library_types.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "tests/null_card/card.h"

using namespace null_card;  // NOLINT(google-build-using-namespace): C linkage keeps these global

namespace {

using Pointer = void*;

struct Matrix {
  int type;
  std::int64_t rows;  // which are contiguous
  std::int64_t columns;
  std::int64_t stride;
};

thread_local cudaStream_t blas_stream = nullptr;
thread_local cudaStream_t dnn_stream = nullptr;

Matrix factor(int transposed, int type, int rows, int columns, int stride) {
  return transposed != 0 ? Matrix{type, columns, rows, stride}
                         : Matrix{type, rows, columns, stride};
}

/// cuBLAS is several times slower in bf16 unless contiguous runs and strides have whole 16 bytes.
int multiply(const Matrix& a, const Matrix& b, cudaStream_t stream) {
  const auto misaligned = [](const Matrix& x) { return x.rows % 8 != 0 || x.stride % 8 != 0; };
  const bool large = std::min({a.rows, a.columns, b.rows, b.columns}) >= 64;
  if (a.type == CUDA_R_16BF && large && (misaligned(a) || misaligned(b))) {
    note("misaligned " + std::to_string(a.rows) + " " + std::to_string(b.rows));
  }
  return launch(stream, "product") == cudaSuccess ? 0 : 1;
}

}  // namespace

// NOLINTBEGIN(readability-*): the names are NVIDIA's
extern "C" {

int cublasCreate_v2(Pointer* handle) {
  create(handle);
  return outside_capture("cublasCreate") == cudaSuccess ? 0 : 1;
}

int cublasSetStream_v2(Pointer /*handle*/, cudaStream_t stream) { return blas_stream = stream, 0; }

int cublasSetMathMode(Pointer /*handle*/, int mode) {
  constexpr int kTf32 = 3;
  if (mode == kTf32) {
    note("FAULT float32 products are rounded to TF32");
  }
  return 0;
}

int cublasGemmEx(Pointer, int a_transposed, int b_transposed, int m, int n, int k, Pointer, Pointer,
                 int a_type, int a_stride, Pointer, int b_type, int b_stride) {
  return multiply(factor(a_transposed, a_type, m, k, a_stride),
                  factor(b_transposed, b_type, k, n, b_stride), blas_stream);
}

int cublasGemmStridedBatchedEx(Pointer, int a_transposed, int b_transposed, int m, int n, int k,
                               Pointer, Pointer, int a_type, int a_stride, long long, Pointer,
                               int b_type, int b_stride) {
  return multiply(factor(a_transposed, a_type, m, k, a_stride),
                  factor(b_transposed, b_type, k, n, b_stride), blas_stream);
}

int cublasSgemm_v2() { return multiply({}, {}, blas_stream); }
int cublasDgemm_v2() { return cublasSgemm_v2(); }
int cublasSgemmStridedBatched() { return cublasSgemm_v2(); }
int cublasDgemmStridedBatched() { return cublasSgemm_v2(); }
int cublasStrsm_v2() { return cublasSgemm_v2(); }
int cublasStrsmBatched() { return cublasSgemm_v2(); }

int cublasLtMatrixLayoutCreate(Matrix** layout, int type, std::int64_t rows, std::int64_t columns,
                               std::int64_t stride) {
  return *layout = new Matrix{type, rows, columns, stride}, 0;
}

int cublasLtMatrixLayoutDestroy(Matrix* layout) { return delete layout, 0; }

int cublasLtMatmulAlgoGetHeuristic(Pointer, Pointer, Pointer, Pointer, Pointer, Pointer, Pointer,
                                   int, Pointer, int* found) {
  return *found = 1, 0;
}

int cublasLtMatmul(Pointer, Pointer, Pointer, Pointer, Matrix* a, Pointer, Matrix* b, Pointer,
                   Pointer, Matrix*, Pointer, Matrix*, Pointer, Pointer, std::size_t,
                   cudaStream_t stream) {
  return multiply(*a, *b, stream);
}

std::size_t cudnnGetVersion() { return CUDNN_VERSION; }
std::size_t cudnnGetCudartVersion() { return CUDART_VERSION; }
const char* cudnnGetErrorString(int /*status*/) { return "refused by the null card"; }
int cudnnCreate(Pointer* handle) { return create(handle); }
int cudnnSetStream(Pointer /*handle*/, cudaStream_t stream) { return dnn_stream = stream, 0; }
int cudnnBackendCreateDescriptor(int /*kind*/, Pointer* descriptor) { return create(descriptor); }
int cudnnBackendExecute() { return launch(dnn_stream, "cudnn") == cudaSuccess ? 0 : 1; }

/// There is one of each descriptor that is asked for, and all other attributes are 0.
int cudnnBackendGetAttribute(Pointer, int, int type, std::int64_t wanted, std::int64_t* found,
                             Pointer values) {
  constexpr int kBoolean = 2;
  constexpr int kInt64 = 3;
  constexpr int kDescriptor = 15;
  if (found != nullptr) {
    *found = type == kDescriptor ? 1 : 0;
  }
  if (wanted > 0 && values != nullptr && type != kDescriptor) {
    std::memset(values, 0, type == kInt64 ? 8 : (type == kBoolean ? 1 : 4));
  }
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-*)
