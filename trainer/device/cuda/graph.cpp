#include "trainer/device/cuda/graph.h"

#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>

#include <exception>
#include <memory>

namespace posweep {

std::function<void()> capture_graph(const std::function<void()>& work) {
  // The default stream cannot be captured. cuBLAS keeps a workspace per stream, so all captures
  // share one side stream. `work` runs on it once before the capture, to allocate that workspace.
  static const c10::cuda::CUDAStream side = c10::cuda::getStreamFromPool();
  const auto synchronise_and_free = [] {
    c10::cuda::device_synchronize();
    c10::cuda::CUDACachingAllocator::emptyCache();  // other streams and pools cannot use it
  };
  const c10::cuda::CUDAStreamGuard on_side(side);
  synchronise_and_free();
  work();
  synchronise_and_free();

  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  graph->capture_begin();
  try {
    // A synchronisation inside `work` would break the capture. Torch's allocator would then stay in
    // capture mode and never free memory again. In this debug mode, torch throws before it calls
    // CUDA.
    using enum c10::cuda::SyncDebugMode;
    c10::cuda::warning_state().set_sync_debug_mode(L_ERROR);
    const auto allow_waits =
        c10::make_scope_exit([] { c10::cuda::warning_state().set_sync_debug_mode(L_DISABLED); });
    work();
  } catch (const std::exception&) {
    // No stream may be used until the capture has ended, which reports a broken one once more.
    try {
      graph->capture_end();
    } catch (const c10::Error&) {
      static_cast<void>(cudaGetLastError());  // clears it
    }
    throw;
  }
  graph->capture_end();
  return [graph] { graph->replay(); };
}

}  // namespace posweep
