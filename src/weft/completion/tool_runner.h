#pragma once

#include "weft/chat/tool_calls.h"
#include "weft/data/model_text.h"

namespace weft {

/// Throws an InputError if the chat template has no tool calls that can be parsed.
ToolCallParser make_tool_call_parser(const ModelText& text);

/// What the tools gave for one assistant turn.
struct ToolResults {
  int64_t id;
  Json messages;  ///< one for each call
  int64_t failures;
};

/// Runs the `tools` that a model calls. They run in Python, side by side, while it generates.
class ToolRunner {
 public:
  ToolRunner(const ModelText& text, double timeout);

  /// The message of an assistant turn, given without its stop token. Null if it calls no tool.
  Json calls_in(std::span<const TokenId> turn) const;

  /// The calls begin at the next `collect`.
  void start(int64_t id, const Json& turn);

  /// The turns whose calls have all ended. Waits up to `seconds` for the first.
  std::vector<ToolResults> collect(double seconds);

  /// The tokens between a turn's stop token and the next turn. Nothing if the template refuses the
  /// results, as some do for several calls at once.
  std::optional<std::vector<TokenId>> encode(const Json& results, const Json& variables) const;

 private:
  const ModelText& text_;
  ToolCallParser parser_;
  double timeout_;
  Json unsent_ = Json::array();
  int64_t running_ = 0;
};

}  // namespace weft
