#include "weft/kernels/cuda/native/nccl_transport.h"

#include <cstring>

#include <c10/cuda/CUDAStream.h>

#include "weft/kernels/cuda/native/errors.h"

namespace weft {
namespace {

/// The communicator is never destroyed. Destroying it waits for the other ranks, and even
/// ncclCommAbort can wait for ever, at a time when the watchdog has stopped.
class NcclTransport final : public GpuTransport {
 public:
  NcclTransport(const std::string& key, int rank, int ranks) : rank_(rank), ranks_(ranks) {
    ncclUniqueId id;
    if (key.size() != sizeof(id)) fail("NCCL's key has {} bytes, not {}.", key.size(), sizeof(id));
    std::memcpy(&id, key.data(), sizeof(id));
    expect_success(ncclCommInitRank(&communicator_, ranks, id, rank), "connect the GPUs");
  }

  void exchange(std::span<const Buffer> outgoing, std::span<const Buffer> incoming) override {
    cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
    expect_success(ncclGroupStart(), "begin an exchange");
    for (const auto& [peer, address, bytes] : outgoing) {
      expect_success(ncclSend(address, bytes, ncclUint8, peer, communicator_, stream), "send");
    }
    for (const auto& [peer, address, bytes] : incoming) {
      expect_success(ncclRecv(address, bytes, ncclUint8, peer, communicator_, stream), "receive");
    }
    expect_success(ncclGroupEnd(), "reach another GPU");
  }

  void run(Collective collective, void* address, int64_t bytes, DType type) override {
    cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
    const size_t row = bytes / ranks_;
    void* own = static_cast<char*>(address) + rank_ * row;
    if (collective == Collective::all_gather) {
      expect_success(ncclAllGather(own, address, row, ncclUint8, communicator_, stream),
                     "all-gather");
      return;
    }
    if (type != at::kFloat && type != at::kBFloat16) fail("cannot sum {}.", c10::toString(type));
    const ncclDataType_t summed = type == at::kFloat ? ncclFloat32 : ncclBfloat16;
    const size_t size = c10::elementSize(type);
    if (collective == Collective::reduce_scatter) {
      expect_success(
          ncclReduceScatter(address, own, row / size, summed, ncclSum, communicator_, stream),
          "reduce-scatter");
    } else {
      expect_success(
          ncclAllReduce(address, address, bytes / size, summed, ncclSum, communicator_, stream),
          "all-reduce");
    }
  }

  std::string fault() const override {
    ncclResult_t status = ncclSuccess;
    ncclCommGetAsyncError(communicator_, &status);
    return status == ncclSuccess || status == ncclInProgress ? "" : ncclGetErrorString(status);
  }

 private:
  int rank_;
  int ranks_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::string new_nccl_key() {
  ncclUniqueId id;
  expect_success(ncclGetUniqueId(&id), "listen for the other ranks");
  return {id.internal, sizeof(id.internal)};
}

std::unique_ptr<GpuTransport> connect_nccl(const std::string& key, int rank, int ranks) {
  return std::make_unique<NcclTransport>(key, rank, ranks);
}

}  // namespace weft
