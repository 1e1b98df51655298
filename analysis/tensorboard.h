#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string_view>

namespace posweep {

/// Writes scalars for TensorBoard. Make one for each start of a run, always with the same folder.
///
/// Each writer has a file of its own, made at its first scalar. TensorBoard drops what earlier
/// files hold from that scalar's step on, so a run that resumes from a checkpoint shows each step
/// once. Every scalar reaches the file at once. A failure to write is a std::system_error.
class TensorBoardWriter {
 public:
  explicit TensorBoardWriter(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void add_scalar(std::string_view tag, std::int64_t step, double value);

 private:
  void start_file(std::int64_t first_step);
  void write_event(std::int64_t step, std::string_view payload);

  std::filesystem::path folder_;
  std::ofstream file_;
};

}  // namespace posweep
