#include "tests/null_card/card.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace null_card {
namespace {

constexpr std::array kModels = {
    Model{70, 32, 96, 80},      // V100
    Model{75, 15, 64, 40},      // T4
    Model{80, 80, 163, 108},    // A100
    Model{86, 48, 99, 84},      // A40
    Model{89, 24, 99, 128},     // RTX 4090
    Model{90, 80, 227, 132},    // H100
    Model{100, 179, 227, 148},  // B200
    Model{103, 268, 227, 160},  // B300
    Model{110, 128, 227, 20},   // Thor
    Model{120, 32, 99, 170},    // RTX 5090
};

}  // namespace

Card::Card() {
  const auto* found = std::ranges::find(kModels, setting("NULL_CARD"), [](const Model& known) {
    return std::to_string(known.capability);
  });
  if (found == kModels.end()) {
    std::string message = "the null card's capability must be one of";
    for (const Model& known : kModels) {
      message += " " + std::to_string(known.capability);
    }
    static_cast<void>(std::fputs((message + "\n").c_str(), stderr));
    std::_Exit(2);
  }
  model = *found;
}

Card& card() {
  static Card* const only = new Card;  // torch calls CUDA while the process exits
  return *only;
}

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void note(const std::string& event) {
  static const int log = ::open(std::string(setting("NULL_CARD_LOG")).c_str(),
                                O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  const std::string line = std::to_string(::getpid()) + " " + event + "\n";
  if (log >= 0 && ::write(log, line.data(), line.size()) < 0) {
    std::abort();
  }
}

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaStreamCaptureMode& capture_mode() {
  thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

cudaError_t reject(cudaError_t error, const std::string& why) {
  note("FAULT " + why);
  return last_error() = error;
}

cudaError_t outside_capture(const std::string& call, bool always) {
  const std::scoped_lock lock(card().mutex);
  if (card().capturing == nullptr || (!always && capture_mode() == cudaStreamCaptureModeRelaxed)) {
    return card().lasting_error;
  }
  card().capture_broken = true;
  return reject(cudaErrorStreamCaptureUnsupported, call + " breaks a capture");
}

cudaError_t enqueue(cudaStream_t stream, const std::string& event) {
  const std::scoped_lock lock(card().mutex);
  note(event);
  if (card().capturing != nullptr) {
    ++card().nodes;
    if (stream != card().capturing) {
      note("FAULT work escapes a capture");
    }
  }
  return card().lasting_error;
}

cudaError_t launch(cudaStream_t stream, const std::string& kernel) {
  const cudaError_t error = enqueue(stream, "launch " + kernel.substr(0, 120));
  if (kernel == setting("NULL_CARD_SEGFAULT")) {
    static_cast<void>(std::raise(SIGSEGV));
  }
  if (kernel == setting("NULL_CARD_ILLEGAL")) {
    card().lasting_error = cudaErrorIllegalAddress;  // which only a later call reports
  }
  return error;
}

void* new_handle() { return new char; }

}  // namespace null_card
