#include "weft/chat/tool_calls.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/chat/literal.h"
#include "weft/chat/think_tags.h"

namespace weft {

struct ToolCallFormat {
  enum class Style {
    json,  ///< {"name": …, "arguments": {…}}, or a list of those
    name_then_object,
    parameter_tags,  ///< NAME><parameter=KEY>VALUE</parameter></function>
    key_value_tags,  ///< NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>
    python,          ///< NAME(KEY=VALUE)
  };

  std::string_view opening;  ///< before each call; empty if the call is the whole answer
  Style style;
  std::string_view section;  ///< before the first call, if that is more than its opening
};

namespace {

using Style = ToolCallFormat::Style;

constexpr auto tool_call_formats = std::to_array<ToolCallFormat>({
    {"<tool_call>", Style::json},
    {"<|tool_call|>", Style::json},
    {"[TOOL_CALLS]", Style::json},
    {"", Style::json},
    {"[TOOL_CALLS]", Style::name_then_object},
    {"to=functions.", Style::name_then_object},
    {"function<｜tool▁sep｜>", Style::name_then_object, "<｜tool▁calls▁begin｜>"},
    {"<｜tool▁call▁begin｜>", Style::name_then_object, "<｜tool▁calls▁begin｜>"},
    {"<|tool_call>call:", Style::name_then_object},
    {"<function=", Style::parameter_tags, "<tool_call>"},
    {"<tool_call>", Style::key_value_tags},
    {"<|tool_call_start|>", Style::python},
    {"<function_calls>", Style::python},
});

constexpr const char* sample_text = "two words of weft";

Json tool_call(const Json& name, const Json& arguments) {
  return {{"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

/// Mistral's templates insist on nine characters.
std::string call_id(size_t index) { return fmt::format("call{:05}", index); }

Json sample_arguments() { return {{"text", sample_text}, {"count", 12}}; }

/// Reads the calls that follow one opening. Each method returns false for a malformed call.
class CallReader {
 public:
  CallReader(std::string_view text, const Json& tools, Json& calls)
      : reader_(text), tools_(tools), calls_(calls) {}

  std::string_view rest() const { return reader_.rest(); }

  bool read(Style style) {
    switch (style) {
      case Style::json: return read_json();
      case Style::name_then_object: return read_name_then_object();
      case Style::parameter_tags:
        return read_tags("<parameter=", ">", "", "</parameter>", "</function>");
      case Style::key_value_tags:
        return read_tags("<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>", "</tool_call>");
      case Style::python: break;
    }
    return read_python();
  }

 private:
  bool add(const Json& name, const std::optional<Json>& arguments) {
    const bool is_valid = name.is_string() && !name.get_ref<const std::string&>().empty() &&
                          arguments && arguments->is_object();
    if (is_valid) calls_.push_back(tool_call(name, *arguments));
    return is_valid;
  }

  bool read_json() {
    reader_.take("<|python_tag|>");
    const std::string_view start = reader_.rest();
    const std::optional<Json> value = reader_.value();
    // A server would not take what only resembles JSON.
    if (!value || !Json::accept(start.substr(0, start.size() - rest().size()))) return false;
    const auto add_object = [&](const Json& call) {
      return call.is_object() && add(call.value("name", Json()),
                                     call.value("arguments", call.value("parameters", Json())));
    };
    return value->is_array() ? std::ranges::all_of(*value, add_object) : add_object(*value);
  }

  bool read_name_then_object() {
    const std::string name = reader_.name();
    return reader_.until("{") && add(name, reader_.members(":", "}"));
  }

  bool read_python() {
    reader_.take("[");
    for (std::string name = reader_.name(); !name.empty(); name = reader_.name()) {
      if (!reader_.take("(") || !add(name, reader_.members("=", ")"))) return false;
      reader_.take(",");
    }
    return true;
  }

  bool read_tags(std::string_view key_start, std::string_view key_end, std::string_view value_start,
                 std::string_view value_end, std::string_view end) {
    const std::string name = reader_.name();
    reader_.take(">");
    Json arguments = Json::object();
    while (!reader_.take(end)) {
      const auto key = reader_.take(key_start) ? reader_.until(key_end) : std::nullopt;
      const auto text = key && reader_.take(value_start) ? reader_.until(value_end) : std::nullopt;
      if (!text) return false;
      arguments[*key] = typed(name, std::string(*key), trimmed(*text));
    }
    return add(name, arguments);
  }

  /// Between tags, only the tool's schema tells the text 12 from the number.
  Json typed(const std::string& name, const std::string& key, std::string_view text) const {
    const auto type = Json::json_pointer("/function/parameters/properties") / key / "type";
    for (const Json& tool : tools_) {
      if (as_shown(tool["function"]["name"]) == name && tool.value(type, Json()) == "string")
        return text;
    }
    LiteralReader reader(text);
    const std::optional<Json> value = reader.value();
    return value && reader.rest().empty() ? *value : Json(text);
  }

  LiteralReader reader_;
  const Json& tools_;
  Json& calls_;
};

Json parse_answer(std::string_view answer, const ToolCallFormat& format, const Json& tools) {
  const size_t thought = think_block_size(answer, /*may_lack_opening=*/true);
  Json calls = Json::array();
  std::string_view rest = answer.substr(thought);
  for (size_t at = rest.find(format.opening); at != std::string::npos;
       at = rest.find(format.opening)) {
    CallReader reader(rest.substr(at + format.opening.size()), tools, calls);
    if (!reader.read(format.style)) return message("assistant", std::string(answer));
    rest = reader.rest();
    if (format.opening.empty()) break;
  }
  if (calls.empty()) return message("assistant", std::string(answer));
  size_t end = answer.find(format.opening, thought);
  if (!format.section.empty()) end = std::min(end, answer.find(format.section, thought));
  Json turn = message("assistant", std::string(trimmed(answer.substr(0, end))));
  turn["tool_calls"] = std::move(calls);
  return turn;
}

/// A question, and a turn that calls each of the named tools.
Chat chat_with_calls(const Json& names, const Json& tools, const Json& variables) {
  Json turn = message("assistant", "");
  for (size_t index = 0; index < names.size(); ++index) {
    turn["tool_calls"].push_back(tool_call(names[index], sample_arguments()));
    turn["tool_calls"].back()["id"] = call_id(index);
  }
  return {Json::array({message("user", "Hello"), turn}), tools, variables};
}

}  // namespace

ToolCallParser::ToolCallParser(const ChatTemplate& chat_template, Json tools)
    : template_(chat_template), tools_(std::move(tools)) {
  const Json name = tools_.at(0).at("function").at("name");
  const ChatText text =
      template_.render_examples(chat_with_calls(Json::array({name}), tools_, {})).back();
  const Range answer = text.answers.back();
  const std::string call = text.text.substr(answer.begin, answer.size());
  for (const ToolCallFormat& format : tool_call_formats) {
    const Json calls = parse_answer(call, format, Json::array()).value("tool_calls", Json());
    if (!are_equal_in_any_order(calls, Json::array({tool_call(name, sample_arguments())})))
      continue;
    format_ = &format;
    return;
  }
  reject("it writes a tool call as {}, which weft cannot parse.", excerpt(call));
}

Json ToolCallParser::parse(std::string_view answer) const {
  return parse_answer(answer, *format_, tools_);
}

size_t ToolCallParser::size_before_calls(std::string_view answer) const {
  if (format_->opening.empty())
    return trimmed(answer).find_first_of("{[<") == 0 || trimmed(answer).empty() ? 0 : answer.size();
  return std::min(
      size_before_tag(answer, format_->opening),
      format_->section.empty() ? answer.size() : size_before_tag(answer, format_->section));
}

// The chat so far is never rendered again: its tokens must stay as they were sampled.
std::pair<ChatText, int64_t> ToolCallParser::render_results(const Json& results,
                                                            const Json& variables) const {
  Json names;
  for (const Json& result : results) names.push_back(result["name"]);
  Chat chat = chat_with_calls(names, tools_, variables);
  for (size_t index = 0; index < results.size(); ++index) {
    chat.messages.push_back(results[index]);
    chat.messages.back()["tool_call_id"] = call_id(index);
  }
  const ChatText prompt = template_.render_prompt(chat);
  const size_t in_call = prompt.text.find(sample_text);
  size_t end = std::string::npos;
  for (const std::string& token : template_.end_tokens()) {
    if (const size_t at = prompt.text.find(token, in_call); at != std::string::npos)
      end = std::min(end, at + token.size());
  }
  if (end == std::string::npos) reject("it ends a tool call with no stop token.");
  return {prompt, end};
}

}  // namespace weft
