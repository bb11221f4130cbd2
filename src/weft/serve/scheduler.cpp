#include "weft/serve/scheduler.h"

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/signals.h"
#include "weft/serve/api_error.h"

namespace weft {
namespace {

/// How soon a signal, or a client that has left, is noticed.
constexpr std::chrono::milliseconds longest_wait{100};

}  // namespace

PendingSamples::PendingSamples(std::vector<Request> requests, const Tokenizer& tokenizer,
                               std::vector<std::string> stops, bool streams)
    : requests_(std::move(requests)), stops_(std::move(stops)), streams_(streams) {
  for (const Request& request : requests_)
    texts_.insert(texts_.end(), request.samples, CompletionText(tokenizer, request.prompt, stops_));
  unfinished_ = texts_.size();
  unread_.resize(unfinished_);
}

std::vector<SampleProgress> PendingSamples::read() {
  std::unique_lock lock(mutex_);
  has_progress_.wait_for(lock, longest_wait, [&] { return is_ready_; });
  if (has_failed_)
    throw ApiError(500, "the model has failed, and the server is ending. Its log has the cause.");
  if (!std::exchange(is_ready_, false)) return {};
  return std::exchange(unread_, std::vector<SampleProgress>(unread_.size()));
}

bool PendingSamples::write(size_t request, const NewToken& token) {
  const size_t samples = requests_[request].samples;
  if (token.sample == in_prompt) {
    const std::scoped_lock lock(mutex_);
    for (SampleProgress& sample : std::span(unread_).subspan(request * samples, samples))
      sample.tokens.push_back(token);
    return false;
  }
  const size_t index = request * samples + token.sample;
  std::optional<CompletionText>& text = texts_[index];
  if (!text) return false;
  std::string added = token.finish == Finish::stop ? "" : text->push(token.token);
  if (token.finish != Finish::none) added += text->finish();
  const bool is_stopped = text->is_stopped();
  const Finish finish = is_stopped ? Finish::stop : token.finish;
  if (finish != Finish::none) text.reset();

  const std::scoped_lock lock(mutex_);
  unread_[index].text += added;
  unread_[index].tokens.push_back(token);
  unread_[index].finish = finish;
  if (finish != Finish::none) --unfinished_;
  if ((streams_ || unfinished_ == 0) && !std::exchange(is_ready_, true)) has_progress_.notify_one();
  return is_stopped;
}

void PendingSamples::fail_all() {
  const std::scoped_lock lock(mutex_);
  has_failed_ = true;
}

void Scheduler::open(const std::shared_ptr<PendingSamples>& samples) {
  const std::scoped_lock lock(mutex_);
  if (is_stopping_ || stop_signal() != 0) throw ApiError(503, "the server is stopping.");
  if (open_ >= most_open_)
    throw ApiError(429,
                   fmt::format("the server has {} already, which is its limit. Try again later.",
                               counted(open_, "open request")),
                   "", "rate_limit_exceeded");
  ++open_;
  waiting_.push_back(samples);
  has_work_.notify_one();
}

void Scheduler::close(const std::shared_ptr<PendingSamples>& samples) {
  const std::scoped_lock lock(mutex_);
  --open_;
  std::erase(waiting_, samples);
  closed_.push_back(samples);
}

bool Scheduler::exchange_requests() {
  std::unique_lock lock(mutex_);
  if (engine_.is_idle()) has_work_.wait_for(lock, longest_wait, [&] { return !waiting_.empty(); });
  for (const auto& samples : std::exchange(closed_, {})) {
    for (const int64_t id : samples->engine_ids_) {
      engine_.cancel(id);
      started_.erase(id);
    }
  }
  while (!waiting_.empty() && engine_.has_room()) {
    PendingSamples& samples = *waiting_.front();
    const size_t index = samples.engine_ids_.size();
    samples.requests_[index].id = samples.engine_ids_.emplace_back(next_id_);
    engine_.add(samples.requests_[index]);
    started_[next_id_++] = {waiting_.front(), index};
    if (index + 1 == samples.requests_.size()) waiting_.pop_front();
  }
  if (stop_signal() != 0 && !std::exchange(is_stopping_, true) && open_ > 0)
    log::info("Stopping after {}. A second Ctrl-C quits at once.", counted(open_, "open request"));
  return !is_stopping_ || open_ > 0;
}

void Scheduler::deliver(const NewToken& token) {
  const auto found = started_.find(token.request);
  if (found == started_.end()) return;
  const auto& [samples, index] = found->second;
  if (samples->write(index, token)) engine_.cancel(token.request, token.sample);
}

// An idle engine steps too, which tells the other ranks that this one is alive.
void Scheduler::run() {
  try {
    while (exchange_requests()) {
      for (const NewToken& token : engine_.step()) deliver(token);
    }
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
    for (const auto& samples : waiting_) samples->fail_all();
    for (const auto& [id, request] : started_) request.first->fail_all();
    throw;
  }
}

}  // namespace weft
