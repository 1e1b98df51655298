#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <numeric>
#include <thread>

#include "dist/communicator.h"
#include "dist/mpi_library.h"
#include "support/progress.h"

namespace posweep {
namespace {

/// Limits a message's size: MPI counts are ints, and a reduction allocates a copy of its input.
constexpr std::size_t kValuesPerMessage = std::size_t{1} << 24U;

using Handle = MpiLibrary::Handle;

const MpiLibrary& mpi() {
  static const MpiLibrary loaded = load_mpi();
  return loaded;
}

void check(int code, const char* operation) {
  if (code != 0) {
    std::string cause(MpiLibrary::kLongestError, '\0');
    int length = 0;
    mpi().error_string(code, cause.data(), &length);
    cause.resize(static_cast<std::size_t>(length));
    throw CommunicationError(fmt::format("MPI failed in {}: {}", operation, cause));
  }
}

/// Every operation is a non-blocking one that we poll, so that it can time out and so that a
/// waiting rank leaves its core to others.
class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(Handle comm) : comm_(comm) {
    check(mpi().comm_set_errhandler(comm_, mpi().errors_return), "start-up");
    check(mpi().comm_rank(comm_, &rank_), "start-up");
    check(mpi().comm_size(comm_, &size_), "start-up");
  }
  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;

  ~MpiCommunicator() override {
    // MPI_Finalize and MPI_Comm_free wait for the other ranks, which do not know of an exception on
    // this rank.
    if (std::uncaught_exceptions() > 0 || !pending_.empty()) {
      return;
    }
    if (comm_ == mpi().world) {
      mpi().finalize();
    } else {
      mpi().comm_free(&comm_);
    }
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void sum(std::span<float> values) override {
    start_sum(values);
    finish_sums();
  }

  void sum(std::span<double> values) override {
    start_sum_of(values, mpi().float64);
    wait("a sum");
  }

  void start_sum(std::span<float> values) override { start_sum_of(values, mpi().float32); }

  void finish_sums() override { wait("the sum of gradients"); }

  void broadcast(std::span<float> values, int root) override {
    for (std::size_t first = 0; first < values.size(); first += kValuesPerMessage) {
      check(mpi().ibcast(&values[first], message_length(values.size() - first), mpi().float32, root,
                         comm_, &pending_.emplace_back()),
            "a broadcast");
    }
    wait("a broadcast");
  }

  std::string broadcast(const std::string& text) override {
    return all_gather(rank_ == 0 ? text : "").front();
  }

  std::vector<std::string> all_gather(const std::string& text) override {
    const int length = static_cast<int>(text.size());
    std::vector<int> lengths(static_cast<std::size_t>(size_));
    check(mpi().iallgather(&length, 1, mpi().int32, lengths.data(), 1, mpi().int32, comm_,
                           &pending_.emplace_back()),
          "an exchange of text");
    wait("an exchange of text");
    std::vector<int> starts(lengths.size());
    std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
    std::string all(static_cast<std::size_t>(starts.back()) + lengths.back(), '\0');
    check(mpi().iallgatherv(text.data(), length, mpi().character, all.data(), lengths.data(),
                            starts.data(), mpi().character, comm_, &pending_.emplace_back()),
          "an exchange of text");
    wait("an exchange of text");
    std::vector<std::string> texts;
    texts.reserve(lengths.size());
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      texts.push_back(all.substr(starts[i], lengths[i]));
    }
    return texts;
  }

  void barrier() override {
    check(mpi().ibarrier(comm_, &pending_.emplace_back()), "a barrier");
    wait("a barrier");
  }

  std::unique_ptr<Communicator> split(int colour) override {
    barrier();  // the split itself cannot time out, and spins while it waits
    Handle group = 0;
    check(mpi().comm_split(comm_, colour, rank_, &group), "forming groups");
    return std::make_unique<MpiCommunicator>(group);
  }

  void set_timeout(double seconds) override { timeout_seconds_ = seconds; }

  [[noreturn]] void abort(int exit_code) override {
    mpi().abort(mpi().world, exit_code);
    std::_Exit(exit_code);
  }

 private:
  static int message_length(std::size_t left) {
    return static_cast<int>(std::min(left, kValuesPerMessage));
  }

  template <typename Value>
  void start_sum_of(std::span<Value> values, Handle type) {
    for (std::size_t first = 0; size_ > 1 && first < values.size(); first += kValuesPerMessage) {
      check(mpi().iallreduce(mpi().in_place, &values[first], message_length(values.size() - first),
                             type, mpi().sum, comm_, &pending_.emplace_back()),
            "a sum");
    }
  }

  void wait(const char* operation) {
    const Stopwatch waited;
    while (!pending_.empty()) {
      // MPI advances a transfer only inside its calls, so poll many times per timeout check.
      for (int poll = 0; poll < 64 && !pending_.empty(); ++poll) {
        int finished = 0;
        check(mpi().test(&pending_.front(), &finished, mpi().status_ignore), operation);
        if (finished != 0) {
          pending_.pop_front();
        }
      }
      const double seconds = waited.seconds();
      if (!pending_.empty() && timeout_seconds_ > 0 && seconds > timeout_seconds_) {
        throw CommunicationError(fmt::format(
            "rank {} of a group of {} waited {:g} s in {}: another rank has hung or died. If it is "
            "only slow, raise parallel.timeout",
            rank_, size_, timeout_seconds_, operation));
      }
      if (!pending_.empty() && seconds > 0.02) {
        std::this_thread::sleep_for(std::chrono::microseconds(seconds > 5 ? 2000 : 100));
      } else {
        std::this_thread::yield();
      }
    }
  }

  Handle comm_;
  int rank_ = 0;
  int size_ = 1;
  double timeout_seconds_ = 0;
  std::deque<Handle> pending_;
};

}  // namespace

std::unique_ptr<Communicator> mpi_world() {
  int provided = 0;
  // On CUDA, gradient buckets are started from autograd's thread while the main one waits.
  check(mpi().init_thread(nullptr, nullptr, MpiLibrary::kThreadSerialized, &provided), "start-up");
  return std::make_unique<MpiCommunicator>(mpi().world);
}

}  // namespace posweep
