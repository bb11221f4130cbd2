#include <csignal>
#include <poll.h>
#include <unistd.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/cli/generating.h"
#include "weft/job/job.h"

namespace weft::cli {
namespace {

volatile std::sig_atomic_t got_ctrl_c = 0;

/// The user's messages on standard input.
class MessageReader {
 public:
  /// A line, with the following ones if it ends in a backslash or they were pasted with it. Nothing
  /// at the end of the input, or after Ctrl-C.
  std::optional<std::string> next() {
    std::optional<std::string> text = read_line(">>> ");
    while (text) {
      const bool is_continued = text->ends_with('\\');
      const bool is_pasted = is_terminal_ && (!unread_.empty() || has_input(paste_milliseconds));
      if (!is_continued && !is_pasted) break;
      if (is_continued) text->pop_back();
      const std::optional<std::string> more = read_line(is_continued ? "... " : "");
      if (!more) break;
      *text += '\n' + *more;
    }
    return got_ctrl_c != 0 ? std::nullopt : text;
  }

  bool is_terminal() const { return is_terminal_; }

 private:
  static constexpr int paste_milliseconds = 30;

  static bool has_input(int milliseconds) {
    pollfd wanted{STDIN_FILENO, POLLIN, 0};
    return poll(&wanted, 1, milliseconds) > 0;
  }

  std::optional<std::string> read_line(const char* mark) {
    if (is_terminal_) std::fputs(mark, stderr);
    while (!is_at_end_ && unread_.find('\n') == std::string::npos) {
      if (got_ctrl_c != 0) return std::nullopt;
      // Waking up now and then tells the watchdog that this rank is alive.
      if (!has_input(/*milliseconds=*/200)) continue;
      std::array<char, 4096> piece{};
      const ssize_t size = read(STDIN_FILENO, piece.data(), piece.size());
      is_at_end_ = size <= 0;
      if (size > 0) unread_.append(piece.data(), size);
    }
    if (unread_.empty()) return std::nullopt;
    std::string line = unread_.substr(0, unread_.find('\n'));
    unread_.erase(0, line.size() + 1);
    if (line.ends_with('\r')) line.pop_back();
    return line;
  }

  bool is_terminal_ = isatty(STDIN_FILENO) != 0;
  bool is_at_end_ = false;
  std::string unread_;
};

class Conversation {
 public:
  Conversation(Completer& completer, const Job& job, const ModelInput& model)
      : completer_(completer),
        job_(job),
        encoder_(model.text(), job.settings, model.architecture()) {}

  void clear() { messages_.clear(); }

  /// Prints the answer. After an InputError the history is as before.
  void answer(const std::string& text) {
    Json messages = messages_;
    messages.push_back(message("user", text));
    Prompt prompt = encoder_.from_chat({messages});
    prompt.row = turns_++;
    const int64_t longest = job_.budget.execution.engine.longest;
    if (std::ssize(prompt.ids) >= longest) {
      reject(
          "the conversation would have {}, and there is room for {}.\nSend a shorter message, or "
          "/clear to start again.",
          counted(std::ssize(prompt.ids), "token"), format_count(longest));
    }
    const Completion reply =
        completer_.complete(std::move(prompt), print, [] { return got_ctrl_c != 0; })
            .samples.front();
    got_ctrl_c = 0;
    print("\n");
    if (const std::string limit = describe_limit(reply, job_); !limit.empty())
      log::info("({})", limit);
    messages.push_back(message("assistant", reply.text));
    messages_ = std::move(messages);
  }

 private:
  Completer& completer_;
  const Job& job_;
  PromptEncoder encoder_;
  Json messages_ = Json::array();
  int64_t turns_ = 0;
};

void converse(Completer& completer, const Job& job, const ModelInput& model) {
  Conversation conversation(completer, job, model);
  MessageReader reader;
  if (reader.is_terminal()) {
    std::signal(SIGINT, [](int /*signal*/) { got_ctrl_c = 1; });
    log::info(
        "/clear forgets the conversation, and /exit or Ctrl-D leaves. Ctrl-C ends an answer. End a "
        "line with \\ to go on in the next.");
  }
  while (const std::optional<std::string> text = reader.next()) {
    const std::string_view word = trimmed(*text);
    if (word == "/exit") return;
    if (word == "/clear") conversation.clear();
    if (word.empty() || word == "/clear") continue;
    try {
      conversation.answer(*text);
    } catch (const InputError& error) {
      if (!reader.is_terminal()) throw;
      log::write(log::Level::error, error.what());
    }
    if (reader.is_terminal()) std::fputc('\n', stderr);
  }
  if (reader.is_terminal()) std::fputc('\n', stderr);
}

}  // namespace

void chat(Settings settings) {
  const auto prepare = [](Job& job, const ModelInput& model) {
    if (!model.text().has_chat_template()) {
      reject(
          "{} has no chat template.\nPass --chat_template, or continue text with `weft generate "
          "--prompt`.",
          job.settings.model);
    }
    constexpr int64_t least_history = 256;
    GenerationSizes sizes =
        GenerationSizes::of(1, least_history, job.settings, model.architecture());
    sizes.longest_wanted = model.architecture().context_length();
    return sizes;
  };
  run_generation(Command::chat, std::move(settings), {prepare, with_completer(converse)});
}

}  // namespace weft::cli
