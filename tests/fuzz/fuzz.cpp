// usage: fuzz [SECONDS [TARGET|all [SEED]]]
//
// Feeds each of our parsers mutations of good files: for SECONDS of CPU time each, or else a fixed
// few. A crash, a hang, running out of memory, or an exception other than an InputError ends it,
// and leaves the input in the folder that it names first.

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/time.h>

#include <ctime>
#include <fstream>
#include <random>

#include "support/errors.h"
#include "support/files.h"
#include "support/progress.h"
#include "tests/fuzz/targets.h"

namespace posweep::fuzz {
namespace {

using namespace std::string_literals;

constexpr int kFewInputs = 500;
constexpr int kPatienceSeconds = 20;  // of processor time, for one input
constexpr std::size_t kLargestInput = std::size_t{1} << 20U;
constexpr std::size_t kMaxKept = 200;

class Mutator {
 public:
  Mutator(const Target& target, std::uint64_t seed)
      : random_(seed), words_(target.words), kept_(target.samples), samples_(kept_.size()) {
    words_.insert(words_.end(), {"\0"s,
                                 "\0\0\0\0"s,
                                 "\xFF\xFF\xFF\xFF",
                                 "\xFF\xFF\xFF\x7F",
                                 "\xC3",
                                 "\xEF\xBB\xBF",
                                 "\n",
                                 "\r",
                                 " ",
                                 ",",
                                 "\"",
                                 "\\",
                                 "-",
                                 "0",
                                 "-1",
                                 "16777215",
                                 "4294967296",
                                 "9223372036854775807",
                                 "99999999999999999999",
                                 "1e308",
                                 "1e-320"});
  }

  std::string next() {
    std::string bytes = kept_[below(below(2) == 0 ? samples_ : kept_.size())];
    for (std::size_t edits = 1 + below(1 + below(6)); edits > 0; --edits) {
      edit(bytes);
    }
    return bytes.substr(0, kLargestInput);
  }

  /// Without coverage to go by, small inputs that were accepted lead on to deeper ones.
  void keep(const std::string& bytes) {
    if (bytes.size() > 2 * kept_.front().size() + 1000) {
      return;
    }
    if (kept_.size() < kMaxKept) {
      kept_.push_back(bytes);
    } else {
      kept_[samples_ + below(kMaxKept - samples_)] = bytes;
    }
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  void edit(std::string& bytes) {
    const std::size_t offset = below(bytes.size() + 1);
    const std::size_t size = 1 + below(1 + below(32));
    const std::string& word = words_[below(words_.size())];
    const std::string& other = kept_[below(kept_.size())];
    switch (below(8)) {
      case 0:
        bytes.replace(offset, 1, 1, static_cast<char>(below(256)));
        break;
      case 1:
        bytes.erase(offset, below(8) == 0 ? std::string::npos : size);
        break;
      case 2:
        bytes.insert(offset, word);
        break;
      case 3:
        bytes.replace(offset, word.size(), word);
        break;
      case 4:
        bytes.insert(offset, other.substr(below(other.size() + 1), 4 * size));
        break;
      case 5: {  // now and then so often that quadratic work shows
        const std::string part = bytes.substr(offset, size);
        std::string copies;
        for (std::size_t count = below(200) == 0 ? 100'000 : below(8); count > 0; --count) {
          copies += part;
        }
        bytes.insert(offset, copies);
        break;
      }
      default:  // the rest of a value
        bytes.replace(offset, bytes.find_first_of(",:;]})\"\n", offset) - offset, word);
    }
  }

  std::mt19937_64 random_;
  std::vector<std::string> words_;
  std::vector<std::string> kept_;  // the samples come first
  std::size_t samples_;
};

void cap_memory() {
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // these map terabytes
  constexpr rlim_t kCap = rlim_t{1} << 30U;
  const rlimit limit{kCap, kCap};
  ::setrlimit(RLIMIT_DATA, &limit);
#endif
}

void run(const Target& target, const std::filesystem::path& folder, double seconds,
         std::uint64_t seed) {
  const std::filesystem::path file = folder / target.file_name;
  const auto read = [&](const std::string& bytes) {
    std::filesystem::remove(file);  // some file systems flush a file that is written over
    std::ofstream(file, std::ios::binary) << bytes;
    const itimerval patience{.it_value = {.tv_sec = kPatienceSeconds}};
    ::setitimer(ITIMER_PROF, &patience, nullptr);
    target.read(file, bytes);
  };
  for (const std::string& sample : target.samples) {
    read(sample);
  }
  Mutator mutator(target, seed);
  const std::clock_t start = std::clock();
  const auto spent = [&] { return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC; };
  std::int64_t inputs = 0;
  std::int64_t accepted = 0;
  for (; seconds > 0 ? spent() < seconds : inputs < kFewInputs; ++inputs) {
    const std::string bytes = mutator.next();
    try {
      read(bytes);
      mutator.keep(bytes);
      ++accepted;
    } catch (const InputError&) {
      continue;
    }
  }
  std::filesystem::remove(file);
  say(fmt::format("{}: {} inputs, of which {} were accepted, in {:.2f} s", target.name, inputs,
                  accepted, spent()));
}

int run_all(std::vector<std::string> arguments) {
  const std::vector<std::string> defaults = {"fuzz", "0", "all", "1"};
  for (std::size_t index = arguments.size(); index < defaults.size(); ++index) {
    arguments.push_back(defaults[index]);
  }
  cap_memory();
  const TemporaryFolder folder;
  say("inputs are in " + folder.path().string());
  bool found = false;
  for (const Target& target : all_targets()) {
    if (arguments[2] != "all" && arguments[2] != target.name) {
      continue;
    }
    found = true;
    try {
      run(target, folder.path(), std::stod(arguments[1]), std::stoull(arguments[3]));
    } catch (const std::exception& error) {
      say(fmt::format("{} fails on {}: {}", target.name,
                      (folder.path() / target.file_name).string(), error.what()));
      std::_Exit(1);  // which keeps the folder
    }
  }
  if (!found) {
    say("there is no target " + arguments[2]);
  }
  return found ? 0 : 2;
}

}  // namespace
}  // namespace posweep::fuzz

// NOLINTNEXTLINE(bugprone-exception-escape): an abort reports it well enough
int main(int count, char** arguments) {
  return posweep::fuzz::run_all({arguments, arguments + count});
}
