// Reads one JSON request per line, and answers each with a line, or with {"error"}:
//   {"source", "variables"}                                 -> {"text"}
//   {"source" or "folder", "named", "special", "messages", "tools", "threads"}
//                                                           -> {"prompt", "text", "answers"}
// An answer is [message, first byte, end]. Threads render at once, and must agree.

#include <future>
#include <iostream>

#include "weft/base/error.h"
#include "weft/text/chat_template.h"
#include "weft/text/jinja/template.h"

namespace weft {
namespace {

Json render_plain(const Json& request) {
  const jinja::Template source(request["source"].get<std::string>(), "probe.jinja");
  return {{"text", source.render(jinja::Value::from_json(request["variables"]).entries()).bytes()}};
}

Json render_chat(const ChatTemplate& source, const Chat& chat) {
  const RenderedChat rendered = source.render(chat);
  Json answers = Json::array();
  for (const Answer& answer : rendered.answers) {
    answers.push_back({answer.message, answer.bytes.begin, answer.bytes.end});
  }
  return {{"prompt", source.render_prompt(chat)}, {"text", rendered.text}, {"answers", answers}};
}

Json respond(const Json& request) {
  if (request.contains("variables")) return render_plain(request);
  const TemplateTokens tokens{request["named"], request["special"]};
  const std::optional<ChatTemplate> source =
      request.contains("folder")
          ? ChatTemplate::load(request["folder"].get<std::string>(), tokens)
          : ChatTemplate(request["source"].get<std::string>(), "probe.jinja", tokens);
  if (!source) return nullptr;
  const Chat chat{request["messages"], request["tools"]};
  std::vector<std::future<Json>> others(request.value("threads", 1) - 1);
  for (auto& other : others) other = std::async(std::launch::async, render_chat, *source, chat);
  Json response = render_chat(*source, chat);
  for (auto& other : others) {
    if (other.get() != response) fail("two threads disagree");
  }
  return response;
}

}  // namespace
}  // namespace weft

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    weft::Json response;
    try {
      response = weft::respond(weft::parse_json(line, "the request"));
    } catch (const weft::InputError& error) {
      response = {{"error", error.what()}};
    }
    std::cout << response.dump() << '\n' << std::flush;
  }
}
