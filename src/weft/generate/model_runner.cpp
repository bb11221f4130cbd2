#include "weft/generate/model_runner.h"

#include <ranges>

#include <ATen/ops/tensor.h>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/generate/request.h"
#include "weft/kernels/failure.h"
#include "weft/kernels/self_check.h"

namespace weft {
namespace {

/// A block at a time, so that the buffers of a gather stay small.
std::vector<WeightGroup> all_weights(const WeightTable& table) {
  std::vector<WeightGroup> groups = table.block_groups;
  groups.push_back(table.embedding_group);
  groups.push_back(table.head_group);
  for (const size_t place : table.embedding_group) std::erase(groups.back(), place);
  return groups;
}

bool can_use_graphs(const Decoder& decoder) {
  const auto may_wait = [](const Branch& branch) { return branch.sublayer->may_wait_for_device(); };
  return decoder.kernels().has_graphs() && decoder.mesh().size(Axis::tp) == 1 &&
         std::ranges::none_of(decoder.architecture().blocks | std::views::join, may_wait);
}

/// The rows of the tensor of indices that a decoding pass uploads. The page table follows them.
enum DecodeRow : int64_t { token_row, segment_row, position_row, slot_row, state_row, decode_rows };

Tensor index_row(const Tensor& indices, DecodeRow row, int64_t sequences) {
  return indices.narrow(0, row * sequences, sequences);
}

Batch decode_batch(const Tensor& indices, int64_t sequences) {
  const auto row = [&](DecodeRow which) {
    return index_row(indices, which, sequences).unsqueeze(0);
  };
  return {.tokens = row(token_row), .places = {row(segment_row), row(position_row)}};
}

/// Collects the places and cache slots of tokens.
struct TokenSlots {
  void add(const CacheEntry& entry, int64_t segment, Range range) {
    for (int64_t position = range.begin; position < range.end; ++position) {
      segments.push_back(segment);
      positions.push_back(position);
      slots.push_back(entry.slot_of(position));
    }
  }

  TokenPositions places(at::Device device) const {
    return TokenPositions{at::tensor(segments).unsqueeze(0), at::tensor(positions).unsqueeze(0)}.to(
        device);
  }

  std::vector<int64_t> segments;
  std::vector<int64_t> positions;
  std::vector<int64_t> slots;
};

}  // namespace

ModelRunner::ModelRunner(Decoder& decoder, const PagedCache& cache)
    : decoder_(decoder),
      cache_(cache),
      prefetcher_(decoder, all_weights(decoder.table())),
      uses_graphs_(can_use_graphs(decoder)) {
  prefetcher_.hold_all();
  head_ = decoder.head_for_matmuls();
}

Tensor ModelRunner::run_blocks(Batch batch, std::vector<RopeCosSin> rope,
                               const CacheSlots& slots) const {
  // sp ranks work on their own sequences here, as data ranks do.
  batch.shards.assign(decoder_.mesh().size(Axis::sp), batch.places);
  PassContext context = decoder_.pass_context(batch, std::move(rope));
  context.slots = &slots;
  Residual residual{decoder_.embed(batch)};
  for (int64_t layer = 0; layer < decoder_.architecture().layers(); ++layer)
    residual = decoder_.run_block(layer, residual, context, &cache_.of_block(layer));
  return residual.sum();
}

// A pass has one kind on all ranks, since the kind picks the experts' kernels.
void ModelRunner::join_ep_ranks(Pass wanted) const {
  const Mesh& mesh = decoder_.mesh();
  while (mesh.size(Axis::ep) > 1) {
    const Tensor all = mesh.stack(at::tensor(static_cast<int64_t>(wanted)), {Axis::ep});
    const auto next = static_cast<Pass>(all.max().item<int64_t>());
    if (next == wanted) return;
    const CacheEntry nowhere;
    const int32_t token = 0;
    const std::array padding{Chunk{{&token, 1}, 0, 1, &nowhere}};
    next == Pass::prefill ? run_prefill(padding)
                          : decode_hidden(decode_inputs(padding, {1, 1}), {1, 1});
  }
}

Tensor ModelRunner::prefill(std::span<const Chunk> chunks) const {
  join_ep_ranks(Pass::prefill);
  return run_prefill(chunks);
}

Tensor ModelRunner::run_prefill(std::span<const Chunk> chunks) const {
  const at::Device device = decoder_.device();
  const auto uploaded = [&](const std::vector<int64_t>& values) {
    return upload(at::tensor(values), device);
  };
  Batch batch;
  CacheSlots slots;
  std::vector<int64_t> tokens;
  std::vector<int64_t> states;
  TokenSlots added;
  TokenSlots all;
  for (const Chunk& chunk : chunks) {
    const Range own{0, std::ssize(chunk.tokens)};
    slots.chunks.push_back(own.shifted(std::ssize(tokens)));
    added.add(*chunk.entry, std::ssize(states), own.shifted(chunk.first_position));
    all.add(*chunk.entry, std::ssize(states), {0, chunk.first_position + own.size()});
    tokens.insert(tokens.end(), chunk.tokens.begin(), chunk.tokens.end());
    states.push_back(chunk.entry->state);
    batch.lengths.push_back(chunk.text_length);
  }
  batch.tokens = uploaded(tokens).unsqueeze(0);
  batch.places = added.places(device);
  slots.new_tokens = uploaded(added.slots);
  slots.sequences = uploaded(states);
  slots.all_tokens = uploaded(all.slots);
  slots.all_places = all.places(device);
  return run_blocks(batch, decoder_.rope_for(batch), slots);
}

Tensor ModelRunner::logits(const Tensor& residual, Range tokens) const {
  return decoder_.logits(decoder_.final_hidden(residual.narrow(1, tokens.begin, tokens.size()), {}),
                         head_);
}

Tensors ModelRunner::decode_inputs(std::span<const Chunk> chunks, DecodeShape shape) const {
  const int64_t sequences = shape.sequences;
  std::vector<int64_t> indices((decode_rows + shape.pages) * sequences);
  std::vector<int64_t> lengths(sequences, 1);
  for (int64_t index = 0; index < std::ssize(chunks); ++index) {
    const auto& [tokens, position, text_length, entry] = chunks[index];
    indices[token_row * sequences + index] = tokens.front();
    indices[segment_row * sequences + index] = index;
    indices[position_row * sequences + index] = position;
    indices[slot_row * sequences + index] = entry->slot_of(position);
    indices[state_row * sequences + index] = entry->state;
    std::ranges::copy(entry->pages,
                      indices.begin() + decode_rows * sequences + index * shape.pages);
    lengths[index] = text_length;
  }
  Tensors inputs{upload(at::tensor(indices), decoder_.device())};
  Batch batch = decode_batch(inputs[0], sequences);
  batch.lengths = std::move(lengths);
  for (const auto& [cos, sin] : decoder_.rope_for(batch)) inputs.insert(inputs.end(), {cos, sin});
  return inputs;
}

Tensor ModelRunner::decode_hidden(const Tensors& inputs, DecodeShape shape) const {
  const int64_t sequences = shape.sequences;
  const Tensor& indices = inputs[0];
  std::vector<RopeCosSin> rope;
  for (size_t index = 1; index < inputs.size(); index += 2)
    rope.push_back({inputs[index], inputs[index + 1]});
  const CacheSlots slots{
      .new_tokens = index_row(indices, slot_row, sequences),
      .sequences = index_row(indices, state_row, sequences),
      .pages = indices.slice(0, decode_rows * sequences).view({sequences, shape.pages})};
  return decoder_.final_hidden(run_blocks(decode_batch(indices, sequences), std::move(rope), slots),
                               {});
}

Tensor ModelRunner::decode(std::span<const Chunk> chunks) {
  join_ep_ranks(Pass::decode);
  DecodeShape shape{std::ssize(chunks), 1};
  for (const Chunk& chunk : chunks)
    shape.pages = std::max(shape.pages, std::ssize(chunk.entry->pages));
  const DecodeShape padded{padded_sequences(shape.sequences), padded_pages(shape.pages)};
  const Graph* graph = graph_for(padded);
  const Tensor hidden =
      graph != nullptr ? graph->run(decode_inputs(chunks, padded)).narrow(0, 0, shape.sequences)
                       : decode_hidden(decode_inputs(chunks, shape), shape);
  return decoder_.logits(hidden, head_);
}

Tensor ModelRunner::Graph::run(const Tensors& given) const {
  for (size_t index = 0; index < inputs.size(); ++index) inputs[index].copy_(given[index]);
  replay();
  return output;
}

const ModelRunner::Graph* ModelRunner::graph_for(DecodeShape shape) {
  if (!uses_graphs_) return nullptr;
  try {
    if (!graphs_.contains(shape)) graphs_.emplace(shape, capture(shape));
    return &graphs_.at(shape);
  } catch (const std::exception& error) {
    const std::string cause = explain_failure(error);
    log::warn("decoding is slower without CUDA graphs, which failed: {}",
              cause.substr(0, cause.find('\n')));
    uses_graphs_ = false;
    graphs_.clear();
    return nullptr;
  }
}

// Every pass here is all padding. The first also starts the libraries, which a capture cannot.
ModelRunner::Graph ModelRunner::capture(DecodeShape shape) const {
  const CacheEntry nowhere;
  const auto token = static_cast<int32_t>(decoder_.architecture().vocabulary / 2);
  const Tensors probe =
      decode_inputs(std::vector(shape.sequences, Chunk{{&token, 1}, 0, 1, &nowhere}), shape);
  cache_.clear_state(nowhere.state);
  const Tensor expected = decode_hidden(probe, shape);

  Graph graph{decode_inputs({}, shape), expected.new_empty(expected.sizes())};
  graph.replay = decoder_.kernels().capture_graph(
      [&] { graph.output.copy_(decode_hidden(graph.inputs, shape)); });
  cache_.clear_state(nowhere.state);
  const auto largest = [](const Tensor& x) { return x.abs().max().item<double>(); };
  const bool agrees = largest(graph.run(probe).sub(expected)) <=
                      4 * tolerance_in(decoder_.compute_type()) * largest(expected);
  if (!agrees) fail("a graph's result differs from that of its kernels");
  return graph;
}

}  // namespace weft
