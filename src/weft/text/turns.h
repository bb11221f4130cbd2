#pragma once

#include <optional>
#include <vector>

#include "weft/base/range.h"
#include "weft/text/jinja/text.h"

namespace weft {

/// Where a rendering holds one message:
///
///     …hello<|end|>\n<|assistant|>\nHi there<|end|>\n<|user|>\nbye…
///                                   └content┘
///                    └────────────── pass ──────────┘
///           └──────────────────────── room ───────────────────┘
struct Turn {
  /// From the first to the last byte that derives from the message, if any does.
  std::optional<Range> content;
  /// What a loop wrote while it visited the message. A template that counts indices has none.
  std::optional<Range> pass;
  /// Reaches up to the bytes of the messages on either side.
  Range room;
  /// The message was written in several places, or with another one inside it.
  bool scattered = false;
};

/// One turn for each message, from a rendering whose labels are the messages' indices.
std::vector<Turn> locate_turns(const jinja::Text& text, size_t messages);

}  // namespace weft
