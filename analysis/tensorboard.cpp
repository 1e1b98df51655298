#include "analysis/tensorboard.h"

#include <fmt/format.h>

#include <bit>
#include <cerrno>
#include <chrono>
#include <string>
#include <system_error>

#include "support/numbers.h"

namespace posweep {
namespace {

constexpr std::string_view kFilePrefix = "events.out.tfevents.";

// Field numbers in TensorBoard's event.proto and summary.proto.
constexpr unsigned kEventWallTime = 1;
constexpr unsigned kEventStep = 2;
constexpr unsigned kEventFileVersion = 3;
constexpr unsigned kEventSummary = 5;
constexpr unsigned kEventSessionLog = 7;
constexpr unsigned kSessionLogStatus = 1;
constexpr unsigned kSummaryValue = 1;
constexpr unsigned kValueTag = 1;
constexpr unsigned kValueSimple = 2;
constexpr unsigned kStatusStart = 1;

template <typename Unsigned>
std::string little_endian(Unsigned value) {
  std::string bytes;
  for (std::size_t i = 0; i < sizeof value; ++i) {
    bytes += static_cast<char>(value >> (8 * i));
  }
  return bytes;
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) {
    bytes += static_cast<char>(value | 0x80U);
  }
  return bytes + static_cast<char>(value);
}

std::string integer_field(unsigned field, std::uint64_t value) {
  return varint(field << 3U) + varint(value);
}

std::string double_field(unsigned field, double value) {
  return varint((field << 3U) | 1U) + little_endian(std::bit_cast<std::uint64_t>(value));
}

std::string bytes_field(unsigned field, std::string_view bytes) {
  return varint((field << 3U) | 2U) + varint(bytes.size()) + std::string(bytes);
}

std::string float_field(unsigned field, float value) {
  return varint((field << 3U) | 5U) + little_endian(std::bit_cast<std::uint32_t>(value));
}

/// CRC-32C, masked as the TFRecord format asks.
std::string checksum(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) {
      crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
    }
  }
  return little_endian(std::rotr(~crc, 15) + 0xA282EAD8U);
}

}  // namespace

void TensorBoardWriter::add_scalar(std::string_view tag, std::int64_t step, double value) {
  if (!file_.is_open()) {
    start_file(step);
  }
  const std::string scalar =
      bytes_field(kValueTag, tag) + float_field(kValueSimple, static_cast<float>(value));
  write_event(step, bytes_field(kEventSummary, bytes_field(kSummaryValue, scalar)));
}

void TensorBoardWriter::start_file(std::int64_t first_step) {
  // TensorBoard reads files in the order of their names, and the clocks of two hosts may disagree:
  // so the name holds a count where it usually holds the time.
  std::filesystem::create_directories(folder_);
  std::int64_t newest = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(kFilePrefix)) {
      newest = std::max(newest, parse_integer(name.substr(kFilePrefix.size())).value_or(0));
    }
  }
  file_.open(folder_ / fmt::format("{}{:010}", kFilePrefix, newest + 1), std::ios::binary);
  write_event(0, bytes_field(kEventFileVersion, "brain.Event:2"));
  write_event(first_step,
              bytes_field(kEventSessionLog, integer_field(kSessionLogStatus, kStatusStart)));
}

void TensorBoardWriter::write_event(std::int64_t step, std::string_view payload) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event = double_field(kEventWallTime, now.count()) +
                            integer_field(kEventStep, static_cast<std::uint64_t>(step)) +
                            std::string(payload);
  const std::string length = little_endian(std::uint64_t{event.size()});
  if (!(file_ << length << checksum(length) << event << checksum(event) << std::flush)) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot write TensorBoard events in " + folder_.string());
  }
}

}  // namespace posweep
