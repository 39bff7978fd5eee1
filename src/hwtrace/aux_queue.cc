#include "hwtrace/aux_queue.h"

namespace rootward::branches {
namespace {

// perf pads a record to 8 bytes, and drops the part of a BTS record at the ring's end.
constexpr u64 kMostPadding = 7;
constexpr u64 kMostDropped = 23;

// Whole BTS records, so that they stay aligned.
constexpr std::size_t kSnapshotUnit = 24;
constexpr std::size_t kOverlapProof = 10 * kSnapshotUnit;

}  // namespace

std::optional<AuxPiece> AuxQueue::read_record() {
  if (ahead_) return std::exchange(ahead_, std::nullopt);
  if (records.empty()) return std::nullopt;
  AuxPiece piece{records.front().offset, records.front().reference, records.front().read()};
  records.pop_front();
  if (!is_snapshots) {
    piece.follows_gap = end_ && (piece.offset + kMostPadding - *end_ > kMostPadding + kMostDropped ||
                                 losses.contains(piece.offset));
    end_ = piece.offset + piece.bytes.size();
    return piece;
  }
  // Snapshots have no usable offsets. One follows on from another if it holds that one's end.
  const std::size_t overlap = tail_.empty() ? std::string::npos : piece.bytes.find(tail_);
  const std::size_t repeated = overlap == std::string::npos ? 0 : overlap + tail_.size();
  piece.follows_gap = end_ && repeated == 0;
  piece.offset = end_.value_or(0);
  // The last unit is left to the next snapshot, since it may be padding.
  const std::size_t size = piece.bytes.size() - std::min(piece.bytes.size(), kSnapshotUnit);
  tail_ = size < kOverlapProof ? "" : piece.bytes.substr(size - kOverlapProof, kOverlapProof);
  end_ = piece.offset + size - std::min(size, repeated);
  piece.bytes.erase(0, repeated);
  return piece;
}

std::optional<AuxPiece> AuxQueue::take(bool joined) {
  std::optional<AuxPiece> piece = read_record();
  while (piece && (joined || is_snapshots) && (ahead_ = read_record()) && !ahead_->follows_gap) {
    piece->bytes.resize(std::min<u64>(ahead_->offset - piece->offset, piece->bytes.size()));
    piece->bytes += ahead_->bytes;
    ahead_.reset();
  }
  return piece;
}

}  // namespace rootward::branches
