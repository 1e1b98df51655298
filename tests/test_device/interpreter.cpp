// Runs our own kernels in Triton's interpreter, with the very arguments that a GPU would get.

#include <fmt/format.h>
#include <sys/stat.h>

#include <fstream>

#include "support/files.h"
#include "support/process.h"
#include "tests/test_device/test_device.h"
#include "trainer/kernels/gpu/launcher.h"

namespace posweep::testing {
namespace {

/// interpreter.py, which answers each line in the pipe `requests` with one on its output.
struct Server {
  Server() { ::mkfifo((folder.path() / "requests").c_str(), S_IRWXU); }

  std::string read_line() { return process.read_line().value_or(""); }

  TemporaryFolder folder;
  ChildProcess process{{POSWEEP_BUILD_PYTHON, "-B", POSWEEP_INTERPRETER, folder.path()}};
};

class InterpretedKernels final : public gpu::Launcher {
 public:
  InterpretedKernels(Server& server, const std::string& index, at::ScalarType narrow_type)
      : Launcher(index, narrow_type), server_(server) {}

 private:
  std::filesystem::path file(std::size_t argument) const {
    return server_.folder.path() / std::to_string(argument);
  }

  void start(const Kernel& kernel, std::int64_t programs,
             const std::vector<gpu::Argument>& arguments) const override {
    note_operation(kernel.name);
    Tensors tensors;
    std::vector<gpu::Argument> numbers = arguments;
    for (gpu::Argument& argument : numbers) {
      auto* x = std::get_if<at::Tensor>(&argument);
      tensors.push_back(x == nullptr ? at::Tensor() : std::exchange(*x, {}));
    }
    perform(tensors, [=, this, &kernel](const Tensors& given) {
      std::vector<gpu::Argument> all = numbers;
      for (std::size_t i = 0; i < all.size(); ++i) {
        all[i] = given[i].defined() ? given[i] : all[i];
      }
      interpret(kernel, programs, all);
    });
  }

  /// Tensors travel both ways as files, named by their place among the arguments.
  void interpret(const Kernel& kernel, std::int64_t programs,
                 const std::vector<gpu::Argument>& arguments) const {
    std::string request =
        fmt::format(R"(["{}", "{}", {})", kernel.name, c10::toString(narrow_type()), programs);
    std::map<std::size_t, at::Tensor> copies;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (const auto* x = std::get_if<at::Tensor>(&arguments[i])) {
        const at::Tensor copy = x->defined() ? copies[i] = x->detach().cpu() : at::Tensor();
        std::ofstream(file(i)) << (x->defined()
                                       ? std::string_view(static_cast<char*>(copy.data_ptr()),
                                                          copy.nbytes())
                                       : "");
        request += ", null";
      } else if (const auto* real = std::get_if<double>(&arguments[i])) {
        request += fmt::format(", {:.17e}", *real);
      } else {
        request += fmt::format(", {}", std::get<std::int64_t>(arguments[i]));
      }
    }
    std::ofstream(server_.folder.path() / "requests") << request << "]\n";
    const std::string reply = server_.read_line();
    TORCH_CHECK(reply == "done", "the kernel ", kernel.name, " failed: ", reply);
    for (const auto& [i, copy] : copies) {
      std::ifstream(file(i)).read(static_cast<char*>(copy.data_ptr()),
                                  static_cast<std::streamsize>(copy.nbytes()));
      std::get<at::Tensor>(arguments[i]).variable_data().copy_(copy);
    }
  }

  Server& server_;
};

}  // namespace

const gpu::Launcher* interpreted_kernels(at::ScalarType narrow_type) {
  static Server server;
  static const std::string index = server.read_line();
  static std::map<at::ScalarType, InterpretedKernels> by_type;
  return &by_type.try_emplace(narrow_type, server, index, narrow_type).first->second;
}

}  // namespace posweep::testing
