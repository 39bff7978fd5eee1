#include "formats/perf/deferred_chains.h"

#include "base/byte_reader.h"

namespace rootward::perf {
namespace {

// The kernel walks into a cache of one page, whatever the event's own limit.
constexpr std::size_t kDeferredDepthLimit = 510;

constexpr std::size_t kMostWordsHeld = 2 << 20;
constexpr std::size_t kWordsOfBookkeeping = 32;

}  // namespace

void DeferredChains::hold(const RawSample& raw, u64 cookie) {
  if (words_held_ > kMostWordsHeld) give_up();
  by_thread_[raw.tid].push_back({raw, cookie, {raw.kernel_chain.begin(), raw.kernel_chain.end()}});
  words_held_ += kWordsOfBookkeeping + raw.kernel_chain.size();
}

void DeferredChains::on_chain_record(const Attribute& attribute, Bytes record) {
  ByteReader in(record, attribute.swapped);
  in.skip(kRecordHeaderSize);
  const u64 cookie = in.read<u64>();
  const u64 count = in.read<u64>();
  if (count > in.remaining() / 8) return;
  user_chain_.resize(count);
  for (u64& address : user_chain_) address = in.read<u64>();
  if (!user_chain_.empty() && user_chain_.front() == static_cast<u64>(PERF_CONTEXT_USER))
    user_chain_.erase(user_chain_.begin());
  release(parse_origin(attribute, record).tid, cookie, user_chain_);
}

void DeferredChains::give_up_on(i32 tid) { release(tid, 0, {}); }

void DeferredChains::give_up() {
  while (!by_thread_.empty()) give_up_on(by_thread_.begin()->first);
}

// A thread's samples with another cookie are from an earlier visit, whose record was lost.
void DeferredChains::release(i32 tid, u64 cookie, std::span<const u64> user_chain) {
  const auto thread = by_thread_.find(tid);
  if (thread == by_thread_.end()) return;
  for (Held& held : thread->second) {
    held.raw.kernel_chain = held.kernel_chain;
    held.raw.user_chain = held.cookie == cookie ? user_chain : std::span<const u64>{};
    if (!held.raw.user_chain.empty())
      held.raw.chain_end =
          user_chain.size() == kDeferredDepthLimit ? StackEnd::max_stack : StackEnd::chain_end;
    sink_.on_sample(held.raw);
    words_held_ -= kWordsOfBookkeeping + held.kernel_chain.size();
  }
  by_thread_.erase(thread);
}

}  // namespace rootward::perf
