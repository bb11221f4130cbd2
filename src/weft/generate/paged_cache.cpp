#include "weft/generate/paged_cache.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include "weft/base/error.h"
#include "weft/generate/request.h"

namespace weft {
namespace {

int64_t take_last(std::vector<int64_t>& stack) {
  if (stack.empty()) fail("the generation cache has no room left");
  const int64_t last = stack.back();
  stack.pop_back();
  return last;
}

}  // namespace

PagedCache::PagedCache(const Decoder& decoder, int64_t pages, int64_t states) : users_(pages + 1) {
  const Mesh& mesh = decoder.mesh();
  const CacheContext context{mesh.size(Axis::tp), mesh.index(Axis::tp), decoder.compute_type()};
  const auto allocate = [&](const std::vector<CacheTensor>& specs, int64_t slots, Tensors& all) {
    Tensors own;
    for (auto [shape, type] : specs) {
      shape.insert(shape.begin(), slots);
      own.push_back(all.emplace_back(at::empty(shape, at::device(decoder.device()).dtype(type))));
    }
    return own;
  };
  for (const Block& block : decoder.architecture().blocks) {
    BlockCache& caches = blocks_.emplace_back();
    for (const Branch& branch : block) {
      const CacheSpec spec = branch.sublayer->cache_spec(context);
      caches.push_back({allocate(spec.per_token, (pages + 1) * page_tokens, per_token_),
                        allocate(spec.per_sequence, states + 1, per_sequence_)});
    }
  }
  for (int64_t page = pages; page > 0; --page) free_pages_.push_back(page);
  for (int64_t state = states; state > 0; --state) free_states_.push_back(state);
}

CacheEntry PagedCache::share(const CacheEntry& entry, int64_t tokens) {
  CacheEntry prefix{.pages = {entry.pages.begin(), entry.pages.begin() + tokens / page_tokens},
                    .length = tokens};
  for (const int64_t page : prefix.pages) ++users_[page];
  return prefix;
}

void PagedCache::add_empty_state(CacheEntry& entry) {
  entry.state = take_last(free_states_);
  clear_state(entry.state);
}

void PagedCache::clear_state(int64_t slot) const {
  for (const Tensor& states : per_sequence_) states[slot].zero_();
}

CacheEntry PagedCache::fork(const CacheEntry& entry) {
  const int64_t rest = entry.length % page_tokens;
  const int64_t shared = entry.length - rest;
  CacheEntry copy = share(entry, shared);
  copy.length = entry.length;
  copy.state = take_last(free_states_);
  for (const Tensor& states : per_sequence_) states[copy.state].copy_(states[entry.state]);
  if (rest == 0) return copy;
  reserve(copy, entry.length);
  for (const Tensor& all : per_token_)
    all.narrow(0, copy.slot_of(shared), rest).copy_(all.narrow(0, entry.slot_of(shared), rest));
  return copy;
}

void PagedCache::reserve(CacheEntry& entry, int64_t tokens) {
  while (std::ssize(entry.pages) < pages_for(tokens)) {
    const int64_t page = entry.pages.emplace_back(take_last(free_pages_));
    ++users_[page];
    if (page >= touched_pages_) touch_more_pages();
  }
}

// A page fault costs as much as a small layer, and the kernels would meet them on one thread.
void PagedCache::touch_more_pages() {
  constexpr int64_t pages_at_once = 64;
  const Range pages{touched_pages_, std::min(touched_pages_ + pages_at_once, std::ssize(users_))};
  touched_pages_ = pages.end;
  if (per_token_.empty() || !per_token_.front().is_cpu()) return;
  at::parallel_for(0, std::ssize(per_token_), 1, [&](int64_t first, int64_t end) {
    for (const Tensor& all : std::span(per_token_).subspan(first, end - first)) {
      const int64_t page_bytes = static_cast<int64_t>(all.nbytes()) / std::ssize(users_);
      auto* bytes = static_cast<char*>(all.data_ptr());
      for (int64_t at = pages.begin * page_bytes; at < pages.end * page_bytes; at += 4096)
        bytes[at] = 0;
    }
  });
}

void PagedCache::release(CacheEntry& entry) {
  for (const int64_t page : entry.pages) {
    if (--users_[page] == 0) free_pages_.push_back(page);
  }
  if (entry.state > 0) free_states_.push_back(entry.state);
  entry = {};
}

}  // namespace weft
