// Ollama does not run Jinja. So the chat template renders a few chats, and the text between their
// messages becomes a Go template.

#include "weft/export/gguf/modelfile.h"

namespace weft::gguf {
namespace {

/// The text around the messages of that many turns, with a system message first if asked. Empty if
/// the template refuses the chat or changes the messages' order.
Names text_between_messages(const ChatTemplate& chat_template, bool has_system, int turns) {
  Json messages = Json::array();
  if (has_system) messages.push_back(message("system", "Message of the system"));
  for (int turn = 0; turn < turns; ++turn)
    messages.push_back(
        message(turn % 2 == 0 ? "user" : "assistant", fmt::format("Message number {}", turn)));
  std::string rest;
  try {
    rest = chat_template.render_prompt({messages}).text;
  } catch (const InputError&) {
    return {};
  }
  Names pieces;
  for (const Json& each : messages) {
    const auto& content = each["content"].get_ref<const std::string&>();
    const size_t at = rest.find(content);
    if (at == std::string::npos) return {};
    pieces.push_back(rest.substr(0, at));
    rest.erase(0, at + content.size());
  }
  pieces.push_back(rest);
  return pieces;
}

struct ChatFormat {
  std::string start;  ///< without a system message
  std::string before_system;
  std::string after_system;
  std::string after_user;
  std::string after_assistant;
  std::string generation_prompt;

  /// Whether the template renders chats of several lengths so.
  bool matches(const ChatTemplate& chat_template, bool has_system) const {
    Names expected = has_system ? Names{before_system, after_system} : Names{start};
    for (int turns = 1; turns <= 5; turns += 2) {
      expected.push_back(generation_prompt);
      if (text_between_messages(chat_template, has_system, turns) != expected) return false;
      expected.back() = after_user;
      expected.push_back(after_assistant);
    }
    return true;
  }
};

std::optional<ChatFormat> learn_chat_format(const ChatTemplate& chat_template, Names& notes) {
  const Names plain = text_between_messages(chat_template, /*has_system=*/false, 3);
  if (plain.empty()) return std::nullopt;
  ChatFormat format{.start = plain[0],
                    .after_user = plain[1],
                    .after_assistant = plain[2],
                    .generation_prompt = plain[3]};
  if (!format.matches(chat_template, /*has_system=*/false)) return std::nullopt;
  if (const Names with_system = text_between_messages(chat_template, /*has_system=*/true, 1);
      !with_system.empty()) {
    format.before_system = with_system[0];
    format.after_system = with_system[1];
    if (format.matches(chat_template, /*has_system=*/true)) return format;
  }
  notes.emplace_back(
      "the chat template has no fixed place for a system message, so Ollama will put it before the "
      "first user message.");
  format.before_system = format.start;
  format.after_system = "\n\n";
  return format;
}

/// Go reads JSON's strings.
std::string go_text(const std::string& text) { return "{{ " + Json(text).dump() + " }}"; }

std::string go_template(const ChatFormat& format, const std::string& added_bos) {
  const auto first = [&](const std::string& text) {
    return go_text(text.substr(text.starts_with(added_bos) ? added_bos.size() : 0));
  };
  return "{{- if .System }}" + first(format.before_system) + "{{ .System }}" +
         go_text(format.after_system) + "\n{{- else }}" + first(format.start) +
         "{{ end }}\n{{- $last := \"\" }}\n{{- range .Messages }}\n"
         "{{- if eq .Role \"user\" }}{{ if eq $last \"assistant\" }}" +
         go_text(format.after_assistant) +
         "{{ end }}{{ .Content }}{{ $last = .Role }}\n"
         "{{- else if eq .Role \"assistant\" }}" +
         go_text(format.after_user) +
         "{{ .Content }}{{ $last = .Role }}{{ end }}\n{{- end }}\n"
         "{{- if eq $last \"user\" }}" +
         go_text(format.generation_prompt) + "{{ end }}";
}

std::string first_line_for(const std::string& file_name) { return "FROM ./" + file_name; }

}  // namespace

std::string modelfile_text(const std::string& file_name, const ModelText& text,
                           const Json& parameters, ConvertedTokenizer& tokenizer) {
  std::string lines = first_line_for(file_name) + '\n';
  if (!text.has_chat_template()) {
    lines += "TEMPLATE {{ .Prompt }}\n";
  } else if (const auto format = learn_chat_format(text.chat_template(), tokenizer.notes)) {
    lines += fmt::format("TEMPLATE \"\"\"{}\"\"\"\n", go_template(*format, tokenizer.added_bos));
  } else {
    // An undefined function makes `ollama create` fail, which beats a wrong prompt.
    lines += "TEMPLATE {{ write_the_chat_template_here }}\n";
    tokenizer.notes.emplace_back(
        "the chat template does not repeat from turn to turn. For Ollama, write the Modelfile's "
        "TEMPLATE by hand.");
  }
  for (const std::string& token : tokenizer.stop_tokens) {
    if (token.find_first_of("\"\r\n") == std::string::npos)
      lines += fmt::format("PARAMETER stop \"{}\"\n", token);
  }
  for (const auto& [name, value] : parameters.items())
    lines += fmt::format("PARAMETER {} {}\n", name, value.dump());
  return lines;
}

Path modelfile_path(const Path& gguf) {
  const Path usual = gguf.parent_path() / "Modelfile";
  const Path own = Path(gguf).replace_extension("Modelfile");
  const bool is_taken = std::filesystem::exists(usual) &&
                        read_file(usual).find(first_line_for(gguf.filename())) == std::string::npos;
  return is_taken || std::filesystem::exists(own) ? own : usual;
}

}  // namespace weft::gguf
