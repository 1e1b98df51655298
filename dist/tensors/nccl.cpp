#include "dist/tensors/nccl.h"

#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>
#include <nccl.h>

#include <cstring>
#include <exception>
#include <thread>

#include "support/progress.h"

namespace posweep {
namespace {

/// Sums run on a stream of their own, beside the backward pass. The communicator is non-blocking,
/// the only kind that is safe to abort, so every wait is a poll with a deadline.
class NcclCollectives final : public Collectives {
 public:
  NcclCollectives(Communicator& group, at::Device device, double timeout_seconds)
      : device_(device.index()),
        timeout_seconds_(timeout_seconds),
        side_(c10::cuda::getStreamFromPool(/*isHighPriority=*/true, device_)) {
    // A rank whose GPU fails waits for the others in MPI, while they wait for it in NCCL. NCCL must
    // time out first, so that only the run fails and the job goes on.
    group.set_timeout(2 * timeout_seconds);
    ncclUniqueId id{};
    if (group.rank() == 0) {
      on_device([&] { check(ncclGetUniqueId(&id), "start-up"); });
    }
    const std::string bytes = group.broadcast(std::string(id.internal, sizeof(id.internal)));
    std::memcpy(id.internal, bytes.data(), sizeof(id.internal));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    on_card([&] {
      enqueue(ncclCommInitRankConfig(&comm_, group.size(), id, group.rank(), &config), "start-up");
    });
  }
  NcclCollectives(const NcclCollectives&) = delete;
  NcclCollectives& operator=(const NcclCollectives&) = delete;

  ~NcclCollectives() override {
    if (comm_ == nullptr) {
      return;
    }
    // A peer may be gone: do not wait for it a second time.
    if (std::uncaught_exceptions() > 0 || faulty()) {
      ncclCommAbort(comm_);
      return;
    }
    try {
      wait();
      enqueue(ncclCommFinalize(comm_), "shut-down");
      ncclCommDestroy(comm_);
    } catch (const std::exception& error) {
      warn(error.what());
    }
  }

  std::string name() const override { return "NCCL"; }

  void start_sum(const at::Tensor& values) override {
    on_card([&] {
      follow(side_, compute());
      // Held until the streams rejoin: the allocator knows only of the compute stream.
      in_flight_.push_back(values);
      enqueue(ncclAllReduce(values.data_ptr(), values.data_ptr(), values.numel(), ncclFloat,
                            ncclSum, comm_, side_),
              "the sum of gradients");
    });
  }

  void finish_sums() override {
    on_card([&] { follow(compute(), side_); });
    in_flight_.clear();
  }

  void broadcast(const at::Tensor& values, int root) override {
    on_card([&] {
      follow(side_, compute());
      enqueue(ncclBroadcast(values.data_ptr(), values.data_ptr(), values.numel(), ncclFloat, root,
                            comm_, side_),
              "a broadcast");
      follow(compute(), side_);
    });
  }

  void wait() override {
    on_card([&] {
      poll([&](ncclResult_t /*state*/) { return compute().query() && side_.query(); }, "a step");
    });
    Collectives::wait();
  }

 private:
  /// Buckets are started from autograd's thread, whose current device may be another.
  void on_card(const std::function<void()>& work) {
    on_device([&] {
      const c10::cuda::CUDAGuard guard(device_);
      work();
    });
  }

  c10::cuda::CUDAStream compute() const { return c10::cuda::getCurrentCUDAStream(device_); }

  static void follow(const c10::cuda::CUDAStream& later, const c10::cuda::CUDAStream& earlier) {
    at::cuda::CUDAEvent event;
    event.record(earlier);
    event.block(later);
  }

  [[noreturn]] void fail(const std::string& message) {
    if (comm_ != nullptr) {
      ncclCommAbort(std::exchange(comm_, nullptr));
    }
    throw std::runtime_error(message);
  }

  void check(ncclResult_t result, const char* operation) {
    if (result != ncclSuccess && result != ncclInProgress) {
      fail(fmt::format("NCCL failed in {}: {} ({}); NCCL_DEBUG=WARN says more", operation,
                       ncclGetErrorString(result), ncclGetLastError(comm_)));
    }
  }

  template <typename Done>
  void poll(const Done& done, const char* operation) {
    for (const Stopwatch waited;; std::this_thread::yield()) {
      ncclResult_t state = ncclSuccess;
      check(ncclCommGetAsyncError(comm_, &state), operation);
      check(state, operation);
      if (done(state)) {
        return;
      }
      if (waited.seconds() > timeout_seconds_) {
        fail(
            fmt::format("NCCL waited {:g} s in {}: another rank has hung or died. If it is only "
                        "slow, raise parallel.timeout",
                        timeout_seconds_, operation));
      }
    }
  }

  /// Waits until a non-blocking NCCL call has put its work on the stream. An event recorded earlier
  /// would not cover that work.
  void enqueue(ncclResult_t result, const char* operation) {
    check(result, operation);
    poll([](ncclResult_t state) { return state == ncclSuccess; }, operation);
  }

  c10::DeviceIndex device_;
  double timeout_seconds_;
  c10::cuda::CUDAStream side_;
  ncclComm_t comm_ = nullptr;
  std::vector<at::Tensor> in_flight_;
};

}  // namespace

std::unique_ptr<Collectives> nccl_collectives(Communicator& group, at::Device device,
                                              double timeout_seconds) {
  return std::make_unique<NcclCollectives>(group, device, timeout_seconds);
}

}  // namespace posweep
