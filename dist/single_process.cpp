#include <cstdlib>

#include "dist/communicator.h"

namespace posweep {
namespace {

class SingleProcess final : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void sum(std::span<float> /*values*/) override {}
  void sum(std::span<double> /*values*/) override {}
  void start_sum(std::span<float> /*values*/) override {}
  void finish_sums() override {}
  void broadcast(std::span<float> /*values*/, int /*root*/) override {}
  std::string broadcast(const std::string& text) override { return text; }
  std::vector<std::string> all_gather(const std::string& text) override { return {text}; }
  void barrier() override {}
  std::unique_ptr<Communicator> split(int /*colour*/) override { return single_process(); }
  void set_timeout(double /*seconds*/) override {}
  [[noreturn]] void abort(int exit_code) override { std::_Exit(exit_code); }
};

}  // namespace

std::unique_ptr<Communicator> single_process() { return std::make_unique<SingleProcess>(); }

}  // namespace posweep
