#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "dist/communicator.h"
#include "support/progress.h"

namespace posweep {
namespace {

/// MPI counts are ints, and its reductions allocate as much again as they are given.
constexpr std::size_t kValuesPerMessage = std::size_t{1} << 24U;

void check(int code, const char* operation) {
  if (code != MPI_SUCCESS) {
    std::string cause(MPI_MAX_ERROR_STRING, '\0');
    int length = 0;
    MPI_Error_string(code, cause.data(), &length);
    cause.resize(static_cast<std::size_t>(length));
    throw CommunicationError(fmt::format("MPI failed in {}: {}", operation, cause));
  }
}

/// Every operation is a non-blocking one that we poll, so that it can time out and so that a
/// waiting rank leaves its core to others.
class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(MPI_Comm comm) : comm_(comm) {
    check(MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN), "start-up");
    check(MPI_Comm_rank(comm_, &rank_), "start-up");
    check(MPI_Comm_size(comm_, &size_), "start-up");
  }
  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;

  ~MpiCommunicator() override {
    // Both calls wait for the other ranks, who know nothing of an exception on this one.
    if (std::uncaught_exceptions() > 0 || !pending_.empty()) {
      return;
    }
    if (comm_ == MPI_COMM_WORLD) {
      MPI_Finalize();
    } else {
      MPI_Comm_free(&comm_);
    }
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void sum(std::span<float> values) override {
    start_sum(values);
    finish_sums();
  }

  void sum(std::span<double> values) override {
    start_sum_of(values, MPI_DOUBLE);
    wait("a sum");
  }

  void start_sum(std::span<float> values) override { start_sum_of(values, MPI_FLOAT); }

  void finish_sums() override { wait("the sum of gradients"); }

  void broadcast(std::span<float> values, int root) override {
    for (std::size_t first = 0; first < values.size(); first += kValuesPerMessage) {
      check(MPI_Ibcast(&values[first], message_length(values.size() - first), MPI_FLOAT, root,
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
    check(MPI_Iallgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, comm_,
                         &pending_.emplace_back()),
          "an exchange of text");
    wait("an exchange of text");
    std::vector<int> starts(lengths.size());
    std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
    std::string all(static_cast<std::size_t>(starts.back()) + lengths.back(), '\0');
    check(MPI_Iallgatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(),
                          MPI_CHAR, comm_, &pending_.emplace_back()),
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
    check(MPI_Ibarrier(comm_, &pending_.emplace_back()), "a barrier");
    wait("a barrier");
  }

  std::unique_ptr<Communicator> split(int colour) override {
    barrier();  // the split itself cannot time out, and spins while it waits
    MPI_Comm group = MPI_COMM_NULL;
    check(MPI_Comm_split(comm_, colour, rank_, &group), "forming groups");
    return std::make_unique<MpiCommunicator>(group);
  }

  void set_timeout(double seconds) override { timeout_seconds_ = seconds; }

  [[noreturn]] void abort(int exit_code) override {
    MPI_Abort(MPI_COMM_WORLD, exit_code);
    std::_Exit(exit_code);
  }

 private:
  static int message_length(std::size_t left) {
    return static_cast<int>(std::min(left, kValuesPerMessage));
  }

  template <typename Value>
  void start_sum_of(std::span<Value> values, MPI_Datatype type) {
    for (std::size_t first = 0; size_ > 1 && first < values.size(); first += kValuesPerMessage) {
      check(MPI_Iallreduce(MPI_IN_PLACE, &values[first], message_length(values.size() - first),
                           type, MPI_SUM, comm_, &pending_.emplace_back()),
            "a sum");
    }
  }

  void wait(const char* operation) {
    const Stopwatch waited;
    for (int done = 0; done == 0;) {
      // MPI advances a transfer only inside its calls, so each look at the clock follows many.
      for (int poll = 0; poll < 64 && done == 0; ++poll) {
        check(MPI_Testall(static_cast<int>(pending_.size()), pending_.data(), &done,
                          MPI_STATUSES_IGNORE),
              operation);
      }
      const double seconds = waited.seconds();
      if (done == 0 && timeout_seconds_ > 0 && seconds > timeout_seconds_) {
        throw CommunicationError(fmt::format(
            "rank {} of a group of {} waited {:g} s in {}: another rank has hung or died. If it is "
            "only slow, raise parallel.timeout",
            rank_, size_, timeout_seconds_, operation));
      }
      if (done == 0 && seconds > 0.02) {
        std::this_thread::sleep_for(std::chrono::microseconds(seconds > 5 ? 2000 : 100));
      } else {
        std::this_thread::yield();
      }
    }
    pending_.clear();
  }

  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 1;
  double timeout_seconds_ = 0;
  std::vector<MPI_Request> pending_;
};

}  // namespace

std::unique_ptr<Communicator> mpi_world() {
  int provided = 0;
  // On CUDA, gradient buckets are started from autograd's thread while the main one waits.
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "start-up");
  return std::make_unique<MpiCommunicator>(MPI_COMM_WORLD);
}

}  // namespace posweep
