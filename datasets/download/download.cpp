#include "datasets/download/download.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "support/numbers.h"
#include "support/periodic.h"
#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace {

// Pauses double, and are summed since the last new byte. A host that never answered is soon given
// up. One that did gets two of the Hub's five-minute windows of rate limits.
constexpr double kFirstPause = 0.25;
constexpr double kLongestPause = 60;
constexpr double kPausesForSilentHost = 8;
constexpr double kPausesForKnownHost = 600;

/// The number after the first `mark` of a header; 0 where there is none.
std::int64_t number_after(std::string_view header, std::string_view mark) {
  const std::size_t found = header.find(mark);
  const std::string_view rest =
      found == std::string::npos ? "" : header.substr(found + mark.size());
  return parse_integer(rest.substr(0, rest.find_first_not_of("0123456789"))).value_or(0);
}

/// Retry-After is a number of seconds or a date.
std::int64_t seconds_to_wait(const std::string& retry_after) {
  std::tm date{};
  const bool is_date = ::strptime(retry_after.c_str(), "%a, %d %b %Y %T", &date) != nullptr;
  return is_date ? ::timegm(&date) - std::time(nullptr) : number_after(retry_after, "");
}

}  // namespace

std::size_t Download::read(char* data, std::size_t capacity) {
  while (true) {
    const bool starting = transfer_ == nullptr;
    if (starting) {
      const bool at_hub = file_.url.starts_with(hub_endpoint());
      transfer_ = (at_hub ? start_hub_transfer : start_http_transfer)(file_.url, position_);
    }
    const std::size_t count = transfer_->read(data, capacity);
    if (starting) {
      read_headers();
    }
    const bool failed = status_ / 100 != 2 || (count == 0 && !transfer_->failure.empty());
    if (starting && !failed) {
      check_reply();
    }
    // A server may also end in good order after less than the range that was asked for.
    if (failed || (count == 0 && position_ < total_)) {
      pause_or_give_up();
      continue;
    }
    if (count == 0) {
      if (transfer_position_ < position_) {
        throw_changed();
      }
      return 0;
    }
    // A server that ignores ranges sends the bytes before `position_` again.
    const auto repeated = std::min<std::size_t>(count, position_ - transfer_position_);
    transfer_position_ += static_cast<std::int64_t>(count);
    if (repeated < count) {
      std::memmove(data, data + repeated, count - repeated);
      position_ = transfer_position_;
      paused_ = 0;
      return count - repeated;
    }
  }
}

void Download::read_headers() {
  status_ = 0;
  headers_.clear();
  for (const std::string& line : transfer_->header_lines) {
    if (line.starts_with("HTTP/")) {
      status_ = number_after(line, " ");
      headers_.clear();
      answered_ = true;
    } else if (const std::size_t colon = line.find(':'); colon != std::string::npos) {
      const std::string name = lowercase(line.substr(0, colon));
      headers_[name] = trim(line.substr(colon + 1));
      // The Hub's redirect has the SHA-256 in quotes. For a small file it is a shorter Git hash.
      const std::vector<std::string> parts = split(lowercase(line), '"');
      if (name == "x-linked-etag" && parts.size() == 3 && parts[1].size() == 64) {
        announced_ = parts[1];
      }
    }
  }
}

void Download::check_reply() {
  if (!file_.may_be_web_page && lowercase(headers_["content-type"]).starts_with("text/html")) {
    throw InputError(Location{file_.url},
                     "the server sent a web page, not a file; use the raw address (on the Hub, "
                     "resolve/ in place of blob/), or log in to your proxy. If this is what you "
                     "want, give its sha256 or set format: text");
  }
  const bool part = status_ == 206;
  const std::string& range = headers_["content-range"];  // as in "bytes 100-199/200"
  transfer_position_ = part ? number_after(range, "bytes ") : 0;
  total_ = part ? number_after(range, "/") : number_after(headers_["content-length"], "");
  // Comparing here also serves where a server ignores If-Range, or has only weak tags.
  const std::string version = headers_["etag"].empty()
                                  ? fmt::format("{} {}", headers_["last-modified"], total_)
                                  : headers_["etag"];
  if (transfer_position_ > position_ || (position_ > 0 && version != version_)) {
    throw_changed();
  }
  version_ = version;
}

void Download::pause_or_give_up() {
  std::string cause = transfer_->failure;
  if (status_ >= 400 || cause.empty()) {
    // The Hub explains its errors in this header.
    cause = trim(fmt::format("HTTP status {} {}", status_, headers_["x-error-message"]));
  }
  // A redirect is the last reply if it names no target, or if its target cannot be reached.
  const bool bad_redirect = status_ / 100 == 3 && transfer_->failure.empty();
  transfer_.reset();
  const auto give_up = [&](std::string_view advice) {
    throw std::runtime_error(fmt::format("cannot download {}: {}. {}", file_.url, cause, advice));
  };
  if (status_ == 416 && position_ > 0) {  // The file now ends before the range starts.
    throw_changed();
  }
  if (status_ == 401 || status_ == 403) {
    give_up(
        "It needs a login that has been granted access. For the Hugging Face Hub, run `hf auth "
        "login` or set HF_TOKEN; else download it yourself");
  }
  if (bad_redirect || (status_ / 100 == 4 && status_ != 408 && status_ != 429)) {
    give_up("Check the address");
  }
  // The Hub sends a RateLimit such as "resolvers";r=0;t=55 with every reply, not only with a 429.
  const std::int64_t asked =
      std::max(seconds_to_wait(headers_["retry-after"]),
               status_ == 429 ? number_after(headers_["ratelimit"], "t=") : 0);
  const double pause =
      std::max(std::min(paused_ + kFirstPause, kLongestPause), static_cast<double>(asked));
  paused_ += pause;
  if (!answered_ && paused_ > kPausesForSilentHost) {
    give_up(
        "On a machine that is offline, run `posweep data prepare` elsewhere with the same "
        "POSWEEP_CACHE, or name local files");
  }
  if (paused_ > kPausesForKnownHost) {
    give_up(fmt::format("Run this again in {}, and it resumes", human_duration(pause)));
  }
  warn(fmt::format("{}: {}; trying again from byte {} in {}", file_.url, cause, position_,
                   human_duration(pause)));
  sleep_seconds(pause);
}

void Download::throw_changed() const {
  throw FileChanged(Location{file_.url},
                    "the file changed on the server while it was read; run this again");
}

}  // namespace posweep
