#include "correlate/open_queries.h"

#include <algorithm>

namespace dnstrace {
namespace {

constexpr size_t kMostKeys = 16;
constexpr size_t kMostPacketsOfQuery = 1024;

// With its handle, its entries in the indexes, and the allocator's own bytes.
size_t room_for(const Packed& packed, const Query& query) {
  constexpr size_t kEntry = 64;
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
  if (spare_handles_.empty()) spare_handles_.emplace_back();
  const auto position = spare_handles_.begin();
  all_.splice(next, spare_handles_, position);
  *position = {start};
  position->position = position;
  return take_spare(*position);
}

void OpenQueries::add_key(Query& query, const FlowKey& key) {
  if (query.keys.size() >= kMostKeys || holds(query.keys, key)) return;
  query.keys.push_back(key);
  Alike& alike = by_key_[FlowKey::Hash()(key)];
  if (alike.first == nullptr) {
    alike.first = query.handle;
  } else {
    add_alike(alike, *query.handle);
  }
}

void OpenQueries::add_alike(Alike& alike, OpenQuery& handle) {
  if (!alike.others) alike.others = std::make_unique<std::vector<OpenQuery*>>();
  std::vector<OpenQuery*>& others = *alike.others;
  others.push_back(&handle);
  alike.first->has_alike = handle.has_alike = true;
  if (others.size() < kMostAlike) return;
  alike.first->crowded_out = handle.crowds_out = true;
  alike.first = others.front();
  others.erase(others.begin());
}

void OpenQueries::remove_alike(Alike& alike, const OpenQuery& handle) {
  std::vector<OpenQuery*>& others = *alike.others;
  const auto own = alike.first == &handle ? others.begin() : std::find(others.begin(), others.end(), &handle);
  if (own == others.end()) return;
  if (alike.first == &handle) alike.first = *own;
  others.erase(own);
  if (others.empty()) alike.others.reset();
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
    const auto found = by_key_.find(FlowKey::Hash()(key));
    if (found == by_key_.end()) continue;
    if (Alike& alike = found.value(); alike.others) {
      remove_alike(alike, *handle);
    } else if (alike.first == handle) {
      by_key_.erase(found->first);
    }
  }
  for (const PacketId packet : query.packets) by_packet_.erase(packet);
  if (handle->check != nullptr) handle->check->query = nullptr;
  recycle(query);
  spare_handles_.splice(spare_handles_.begin(), all_, handle->position);
  if (spare_handles_.size() > kMostUnpacked) spare_handles_.pop_back();
}

// Allocating a query's parts afresh would cost as much as following it.
void OpenQueries::recycle(Query& query) {
  if (spare_.size() >= kMostUnpacked) {
    unpacked_.erase(query.handle->unpacked);
    return;
  }
  Journey& journey = query.journey;
  query.request.reuse(journey.request);
  query.reply.reuse(journey.reply);
  std::optional<DnsQuestion> question = std::move(journey.dns.question);
  std::destroy_at(&journey);
  new (&journey) Journey;
  // Every query sets its own.
  journey.dns.question = std::move(question);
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

[[gnu::noinline]] Query& OpenQueries::unpack_in_place(OpenQuery& handle) {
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
