// An event file is TFRecords of `Event` messages. The fields' numbers are those of TensorBoard's
// event.proto and summary.proto.

#include "weft/report/tensorboard.h"

#include <bit>
#include <cmath>
#include <fstream>

#include "weft/base/error.h"
#include "weft/weights/digest.h"

namespace weft {
namespace {

template <typename Number>
std::string little_endian(Number number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(number)>>(number);
  return {bytes.begin(), bytes.end()};
}

std::string masked_crc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (0x82f63b78U * (crc & 1));
  }
  return little_endian(std::rotr(~crc, 15) + 0xa282ead8U);
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string proto_field(int number, int64_t value) { return varint(8 * number) + varint(value); }

std::string proto_field(int number, double value) {
  return varint(8 * number + 1) + little_endian(value);
}

std::string proto_field(int number, const std::string& bytes) {
  return varint(8 * number + 2) + varint(bytes.size()) + bytes;
}

std::string proto_field(int number, float value) {
  return varint(8 * number + 5) + little_endian(value);
}

class EventFile final : public Tracker {
 public:
  explicit EventFile(Path path) : path_(std::move(path)), stream_(path_, std::ios::binary) {
    constexpr int file_version = 3;
    constexpr int session_log = 7;
    constexpr int64_t start = 1;
    write(seconds_since_1970(), 0, proto_field(file_version, "brain.Event:2"));
    // Makes a running TensorBoard discard what it has read of this run.
    write(seconds_since_1970(), 0, proto_field(session_log, proto_field(1, start)));
  }

  void add(const Json& line, double time) override {
    constexpr int summary = 5;
    std::string values;
    for (const auto& [name, value] : line.items()) {
      if (name == "step" || (!value.is_number() && !value.is_null())) continue;
      const float number = value.is_null() ? NAN : value.get<float>();
      values += proto_field(1, proto_field(1, dashboard_name(name)) + proto_field(2, number));
    }
    write(time, line.at("step"), proto_field(summary, values));
  }

  void flush(const std::string& /*status*/) override {
    if (!stream_.flush()) cannot_write(path_);
  }

 private:
  void write(double time, int64_t step, const std::string& content) {
    const std::string event = proto_field(1, time) + proto_field(2, step) + content;
    const std::string length = little_endian<uint64_t>(event.size());
    stream_ << length << masked_crc32c(length) << event << masked_crc32c(event);
    if (!stream_) cannot_write(path_);
  }

  Path path_;
  std::ofstream stream_;
};

constexpr std::string_view event_file_prefix = "events.out.tfevents.";

/// Hashes the relative path between the folders, which stays the same if both are moved.
std::string event_file_suffix(const Path& folder, const Path& run_folder) {
  return ".weft-" + FileSum::of(std::filesystem::relative(run_folder, folder).string()).checksum;
}

}  // namespace

/// The files are emptied, not removed, since a running TensorBoard gets stuck on a missing file.
void empty_event_files(const Path& folder, const Path& run_folder) {
  std::error_code ignored;
  for (const Path& file : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = file.filename();
    if (name.starts_with(event_file_prefix) &&
        name.ends_with(event_file_suffix(folder, run_folder)))
      std::filesystem::resize_file(file, 0, ignored);
  }
}

std::unique_ptr<Tracker> make_event_file(const Path& folder, const Path& run_folder) {
  make_folders(folder);
  empty_event_files(folder, run_folder);
  return std::make_unique<EventFile>(folder / fmt::format("{}{:.6f}{}", event_file_prefix,
                                                          seconds_since_1970(),
                                                          event_file_suffix(folder, run_folder)));
}

}  // namespace weft
