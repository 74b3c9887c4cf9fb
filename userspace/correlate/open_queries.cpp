#include "correlate/open_queries.h"

#include <algorithm>

namespace dnstrace {
namespace {

constexpr size_t kMostKeys = 16;
constexpr size_t kMostPacketsOfQuery = 1024;

// With its handle, its entries in the indexes, and the allocator's own bytes.
size_t room_for(const Packed& packed, const Query& query) {
  constexpr size_t kEntry = 40;
  return packed.size() + sizeof(OpenQuery) + (2 + query.keys.size() + query.packets.size()) * kEntry;
}

}  // namespace

Query& OpenQueries::take_spare(OpenQuery& handle) {
  if (spare_.empty()) spare_.emplace_back();
  handle.unpacked = spare_.begin();
  unpacked_.splice(unpacked_.end(), spare_, handle.unpacked);
  handle.unpacked->handle = &handle;
  return *handle.unpacked;
}

Query& OpenQueries::add(Time start) {
  // One that the kernel kept to itself on standby comes late.
  auto next = all_.end();
  while (next != all_.begin() && std::prev(next)->start > start + kGrace) --next;
  const auto position = all_.emplace(next, OpenQuery{start});
  position->position = position;
  return take_spare(*position);
}

void OpenQueries::add_key(Query& query, const FlowKey& key) {
  if (query.keys.size() >= kMostKeys || holds(query.keys, key)) return;
  query.keys.push_back(key);
  const uint64_t hash = FlowKey::Hash()(key);
  const auto [begin, end] = by_key_.equal_range(hash);
  if (static_cast<size_t>(std::distance(begin, end)) >= kMostAlike) {
    const auto oldest = std::min_element(begin, end, [](const auto& one, const auto& other) {
      return one.second->start < other.second->start;
    });
    oldest->second->crowded_out = query.handle->crowds_out = true;
    by_key_.erase(oldest);
  }
  by_key_.emplace(hash, query.handle);
}

bool OpenQueries::add_packet(Query& query, PacketId packet, Leg leg) {
  if (query.packets.size() >= kMostPacketsOfQuery) return false;
  query.packets.push_back(packet);
  by_packet_[packet] = {query.handle, leg};
  return true;
}

void OpenQueries::remove(Query& query) {
  OpenQuery* const handle = query.handle;
  for (const FlowKey& key : query.keys) {
    const auto [begin, end] = by_key_.equal_range(FlowKey::Hash()(key));
    const auto own = std::find_if(begin, end, [&](const auto& entry) { return entry.second == handle; });
    if (own != end) by_key_.erase(own);
  }
  for (const PacketId packet : query.packets) by_packet_.erase(packet);
  if (handle->check != nullptr) handle->check->query = nullptr;
  recycle(query);
  all_.erase(handle->position);
}

// Allocating a query's parts afresh would cost as much as following it.
void OpenQueries::recycle(Query& query) {
  if (spare_.size() >= kMostUnpacked) {
    unpacked_.erase(query.handle->unpacked);
    return;
  }
  Journey& journey = query.journey;
  query.request.reuse(journey.request ? std::move(journey.request->path) : std::vector<Hop>());
  query.reply.reuse(journey.reply ? std::move(journey.reply->path) : std::vector<Hop>());
  std::destroy_at(&journey);
  std::construct_at(&journey);
  query.keys.clear();
  query.packets.clear();
  query.shared_answer.reset();
  spare_.splice(spare_.begin(), unpacked_, query.handle->unpacked);
}

bool OpenQueries::pack(Query& query) {
  if (packed_bytes_ >= kMostPackedBytes) return false;
  query.handle->packed = std::make_unique<Packed>(dnstrace::pack(query));
  packed_bytes_ += room_for(*query.handle->packed, query);
  recycle(query);
  return true;
}

Query& OpenQueries::unpack_in_place(OpenQuery& handle) {
  const std::unique_ptr<Packed> packed = std::move(handle.packed);
  Query& query = take_spare(handle);
  unpack(*packed, query);
  packed_bytes_ -= room_for(*packed, query);
  return query;
}

Query OpenQueries::copy_of(const OpenQuery& handle) const {
  if (!handle.packed) return *handle.unpacked;
  Query query;
  unpack(*handle.packed, query);
  return query;
}

}  // namespace dnstrace
