#include "weft/mesh/axes.h"

#include <numeric>
#include <ranges>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft {
namespace {

/// Keeps as much of tp, sp and ep as divides the ranks, and gives the rest to fsdp.
std::string nearest_mesh(std::span<const int64_t> sizes, int ranks) {
  const auto kept = [&](Axis axis, int64_t room) {
    return std::gcd(std::max<int64_t>(sizes[static_cast<int>(axis)], 1), room);
  };
  const int64_t tp = kept(Axis::tp, ranks);
  const int64_t sp = kept(Axis::sp, ranks / tp);
  return mesh_text(std::array<int64_t, 5>{1, -1, tp, sp, kept(Axis::ep, ranks / tp / sp)});
}

}  // namespace

std::string_view name_of(Axis axis) {
  return std::array{"dp", "fsdp", "tp", "sp", "ep"}[static_cast<int>(axis)];
}

std::optional<Axis> axis_named(std::string_view name) {
  if (name == "mp") return Axis::tp;
  for (const Axis axis : all_axes) {
    if (name_of(axis) == name) return axis;
  }
  return std::nullopt;
}

int MeshShape::size(const Axes& axes) const {
  int product = 1;
  for (const Axis axis : axes) product *= size(axis);
  return product;
}

int MeshShape::ranks() const { return size({all_axes.begin(), all_axes.end()}); }

int MeshShape::stride(Axis axis) const {
  int stride = 1;
  for (const Axis inner : outermost_first | std::views::reverse) {
    if (inner == axis) break;
    stride *= size(inner);
  }
  return stride;
}

MeshShape MeshShape::with(Axis axis, int size) const {
  MeshShape shape = *this;
  shape.sizes_[static_cast<int>(axis)] = size;
  return shape;
}

Axes MeshShape::in_use(const Axes& axes) const {
  Axes used;
  for (const Axis axis : outermost_first) {
    if (size(axis) > 1 && std::ranges::count(axes, axis) > 0) used.push_back(axis);
  }
  return used;
}

std::string MeshShape::to_string() const {
  return mesh_text(std::vector<int64_t>(sizes_.begin(), sizes_.end()));
}

std::string mesh_text(std::span<const int64_t> sizes) {
  if (sizes.back() == 1) return fmt::format("{}", fmt::join(sizes.first(4), ","));
  std::vector<std::string> named;
  for (const Axis axis : outermost_first) {
    if (const int64_t size = sizes[static_cast<int>(axis)]; size != 1)
      named.push_back(fmt::format("{}={}", name_of(axis), size));
  }
  return fmt::format("{}", fmt::join(named, ","));
}

MeshShape resolve_mesh(std::span<const int64_t> sizes, int ranks) {
  double fixed = 1;  // large sizes would overflow an integer
  for (const int64_t size : sizes) fixed *= static_cast<double>(std::abs(size));
  const bool open = std::ranges::count(sizes, -1) > 0;
  if (fixed > ranks || (open ? ranks % static_cast<int>(fixed) != 0 : fixed != ranks)) {
    reject("mesh {} needs {}{:.0f} process{}, and {} {} started. Try --mesh {}{}.",
           mesh_text(sizes), open ? "a multiple of " : "", fixed, fixed == 1 ? "" : "es", ranks,
           ranks == 1 ? "was" : "were", nearest_mesh(sizes, ranks),
           ranks == 1 ? fmt::format(" or --nproc {:.0f}", fixed) : "");
  }
  MeshShape shape;
  for (const Axis axis : all_axes) {
    const auto size = static_cast<int>(sizes[static_cast<int>(axis)]);
    shape = shape.with(axis, size == -1 ? ranks / static_cast<int>(fixed) : size);
  }
  return shape;
}

MeshShape resolve_device_mesh(std::span<const int64_t> sizes, int devices) {
  try {
    return resolve_mesh(sizes, devices);
  } catch (const InputError&) {
    reject("mesh {} does not fit the {} that XLA has. Try --mesh {}.", mesh_text(sizes),
           counted(devices, "device"), nearest_mesh(sizes, devices));
  }
}

int MeshCoordinate::index(const Axes& axes) const {
  int joint = 0;
  for (const Axis axis : axes) joint = joint * shape.size(axis) + index(axis);
  return joint;
}

std::vector<MeshCoordinate> MeshCoordinate::along(const Axes& axes) const {
  std::vector<MeshCoordinate> places{*this};
  for (const Axis axis : axes) {
    std::vector<MeshCoordinate> finer;
    for (const MeshCoordinate& place : places) {
      for (int other = 0; other < shape.size(axis); ++other) {
        finer.push_back({shape, place.rank + (other - index(axis)) * shape.stride(axis)});
      }
    }
    places = std::move(finer);
  }
  return places;
}

std::vector<int> MeshCoordinate::ranks_along(const Axes& axes) const {
  std::vector<int> ranks;
  for (const MeshCoordinate& place : along(shape.in_use(axes))) ranks.push_back(place.rank);
  return ranks;
}

Range MeshCoordinate::share_of(Range whole, const Axes& axes) const {
  for (const Axis axis : axes) {
    whole = even_part(whole.size(), shape.size(axis), index(axis)).shifted(whole.begin);
  }
  return whole;
}

}  // namespace weft
