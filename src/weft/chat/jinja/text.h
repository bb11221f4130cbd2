#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::jinja {

constexpr size_t npos = std::string::npos;

/// The value of `Run::source` or `Run::tag` when there is none.
constexpr int no_label = -1;

/// A range of bytes and where they came from. An empty run marks where an empty input was written.
struct Run {
  size_t begin = 0;
  size_t end = 0;
  int source = no_label;  ///< the input that the bytes derive from
  int tag = no_label;     ///< which `generation` block wrote them, numbered as the blocks end
};

/// A UTF-8 string that remembers which of its bytes derive from labelled inputs.
class Text {
 public:
  Text() = default;
  explicit Text(std::string bytes, int source = no_label);

  const std::string& bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }

  /// In order, without overlap. Bytes in no run are the template's own.
  const std::vector<Run>& runs() const { return runs_; }

  /// The first source among the runs, for operations that cannot track each byte.
  int source() const;

  Text slice(size_t begin, size_t end) const;
  void append(std::string_view bytes);
  void append(const Text& other);

  /// Appends a generation block's output and tags it. Nested blocks keep their own tags.
  void append_tagged(const Text& other, int tag);

  /// Appends `bytes` with the labels of `run`, which belongs to another text.
  void append_in_place_of(const Run& run, std::string_view bytes);

 private:
  std::string bytes_;
  std::vector<Run> runs_;
};

}  // namespace weft::jinja
