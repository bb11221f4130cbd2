#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "weft/weights/weight_file.h"

/// Reads Python's pickles as plain data. Where Python would call a function, the result only
/// records its name and arguments, so nothing in a file can ever run.
namespace weft::pickle {

enum class Kind { none, integer, long_integer, text, tuple, list, dict, global, call, persistent };

struct Value {
  Kind kind;
  int64_t integer = 0;  ///< booleans too
  std::string text;     ///< also a long integer's bytes, and "module.name" of a global or a call
  /// The members of a tuple or list, the arguments of a call, the fields of a persistent id, or a
  /// dict's alternating keys and values. Items may be shared, and may form cycles.
  std::vector<const Value*> items;
};

/// Owns the values of the pickles that it has read.
class Reader {
 public:
  /// `allows` picks the globals that a pickle may name, besides collections.OrderedDict.
  explicit Reader(bool (*allows)(std::string_view global)) : allows_(allows) {}

  /// Reads one pickle. Throws an InputError that names any opcode that state dicts do not need.
  const Value& read(FileCursor& cursor);

 private:
  bool (*allows_)(std::string_view);
  std::deque<Value> values_;
};

}  // namespace weft::pickle
