#include "trainer/kernels/cpu/bf16.h"

#include <ATen/native/CPUBlas.h>

#include <vector>

#include "support/progress.h"

namespace posweep {
namespace {

namespace blas = at::native::cpublas;

/// oneDNN's micro-kernel, which it generates for the processor.
void brgemm(const cpu::PairTile& tile) {
  blas::brgemm(tile.rows, tile.columns, 2 * tile.pairs, 2 * tile.pairs, tile.b_stride,
               tile.c_stride, tile.add, static_cast<const at::BFloat16*>(tile.a),
               static_cast<const at::BFloat16*>(tile.b), tile.c, /*is_vnni=*/true);
}

bool has_bf16_units() {
#ifdef __x86_64__
  // Intel's AVX512-BF16 is no faster than its float32, so there only AMX counts.
  return blas::could_pack(at::kBFloat16) ||
         (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16"));
#else
  return false;
#endif
}

cpu::PairKernel best_pair_kernel() {
  if (!has_bf16_units()) {
    return nullptr;
  }
  const bool usable = is_exact(brgemm);
  blas::brgemm_release();
  if (!usable) {
    say("this LibTorch cannot use the processor's bf16 instructions, so bf16 is no faster than "
        "float32");
  }
  return usable ? brgemm : nullptr;
}

}  // namespace

bool is_exact(cpu::PairKernel kernel) {
  // There are whole and ragged tiles, and two blocks of depth. Small integers make all sums exact.
  constexpr std::int64_t kSide = 83;
  constexpr std::int64_t kDepth = 601;
  std::vector<float> values(kSide * kDepth);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(i * i % 31) - 15;
  }
  const auto product_by = [&](cpu::PairKernel tried) {
    std::vector<float> c(kSide * kSide, 1);
    cpu::multiply_matrices({.a = {values.data(), kDepth, 1},
                            .b = {values.data(), kSide, 1},
                            .c = c.data(),
                            .c_stride = kSide,
                            .rows = kSide,
                            .columns = kSide,
                            .depth = kDepth,
                            .bf16 = true,
                            .pair_kernel = tried});
    return c;
  };
  try {
    return product_by(kernel) == product_by(nullptr);
  } catch (const std::exception&) {  // A LibTorch without oneDNN's micro-kernels throws.
    return false;
  }
}

void multiply_in_bf16(const cpu::Product& product) {
  static const cpu::PairKernel kKernel = best_pair_kernel();
  cpu::Product rounded = product;
  rounded.bf16 = true;
  rounded.pair_kernel = kKernel;
  cpu::multiply_matrices(rounded);
  if (kKernel != nullptr) {
    blas::brgemm_release();  // Other users of AMX expect to find it unconfigured.
  }
}

}  // namespace posweep
