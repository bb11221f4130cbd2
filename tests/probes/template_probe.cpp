// Reads one JSON request per line, and answers each with a line, or with {"error"}:
//   {"source", "variables"}                                 -> {"text"}
//   {"source" or "folder", "named", "special", "stops", "messages", "tools", "kwargs", "threads",
//    "day", "repeats"}          -> {"prompt", "examples", "end_tokens", perhaps "seconds"}
//   {"source", "mentions": words}                           -> those that it mentions
// The source "chatml" is the built-in one. An example has its "text", and its "answers", "targets"
// and "quoted_tokens" as [first byte, end]. "prompt" is null if the template refuses it. Threads
// render at once, and must agree. "seconds" is the processor time for the examples.

#include <ctime>
#include <future>
#include <iostream>

#include "weft/base/error.h"
#include "weft/chat/built_in_templates.h"
#include "weft/chat/chat_template.h"
#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/template.h"

namespace weft {
namespace {

Json render_plain(const Json& request) {
  const jinja::Template source(request["source"].get<std::string>(), "probe.jinja");
  jinja::Entries variables = jinja::Value::from_json(request["variables"]).entries();
  variables.emplace_back(jinja::Value::string("strftime_now"), jinja::strftime_now({}));
  return {{"text", source.render(std::move(variables)).bytes()}};
}

Json as_pairs(const std::vector<Range>& ranges) {
  Json pairs = Json::array();
  for (const Range range : ranges) pairs.push_back({range.begin, range.end});
  return pairs;
}

Json render_chat(const ChatTemplate& source, const Chat& chat) {
  Json response = {{"prompt", nullptr}, {"end_tokens", source.end_tokens()}};
  for (const ChatText& example : source.render_examples(chat)) {
    response["examples"].push_back({{"text", example.text},
                                    {"targets", as_pairs(example.targets)},
                                    {"quoted_tokens", as_pairs(example.quoted_tokens)},
                                    {"answers", as_pairs(example.answers)}});
  }
  try {
    response["prompt"] = source.render_prompt(chat).text;
  } catch (const InputError&) {
    return response;
  }
  return response;
}

double seconds_to_render(const ChatTemplate& source, const Chat& chat, int repeats) {
  const std::clock_t start = std::clock();
  for (int done = 0; done < repeats; ++done) source.render_examples(chat);
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / repeats;
}

std::optional<ChatTemplate> template_of(const Json& request) {
  TemplateContext tokens{
      request["named"], request["special"], {}, request.value("stops", Json::array())};
  if (request.contains("day")) {
    strptime(request["day"].get<std::string>().c_str(), "%F", &tokens.now.emplace());
  }
  if (request.contains("folder")) {
    return ChatTemplate::load(request["folder"].get<std::string>(), tokens);
  }
  const std::string source = request["source"];
  return ChatTemplate(source == "chatml" ? find_built_in_template("chatml")->source : source,
                      "probe.jinja", tokens);
}

Json respond(const Json& request) {
  if (request.contains("variables")) return render_plain(request);
  const std::optional<ChatTemplate> source = template_of(request);
  if (!source) return nullptr;
  if (request.contains("mentions")) {
    std::vector<std::string> words = request["mentions"];
    std::erase_if(words, [&](const std::string& word) { return !source->mentions(word); });
    return words;
  }
  const Chat chat{request["messages"], request["tools"], request.value("kwargs", Json())};
  std::vector<std::future<Json>> others(request.value("threads", 1) - 1);
  for (auto& other : others) other = std::async(std::launch::async, render_chat, *source, chat);
  Json response = render_chat(*source, chat);
  for (auto& other : others) {
    if (other.get() != response) fail("two threads disagree");
  }
  if (request.contains("repeats")) {
    response["seconds"] = seconds_to_render(*source, chat, request["repeats"]);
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
