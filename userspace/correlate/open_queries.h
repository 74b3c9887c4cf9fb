// The UDP queries that have no verdict yet, in bounded memory.
//
// A healthy query is open for a moment, and stays in the form that is quick to add hops to. In an outage tens
// of thousands wait for their timeout together, so all but the latest are packed into a sixth of the room.
#pragma once

#include <list>

#include "correlate/id_map.h"
#include "correlate/journey.h"
#include "correlate/packing.h"

namespace dnstrace {

struct OpenQuery;

// The answer to a duplicate of a query, which counts as its own if no other comes.
struct SharedAnswer {
  Fate reply;
  DnsDetails dns;
};

// What has been seen of a query.
struct Query {
  Journey journey;
  Flight request;
  Flight reply;
  std::vector<FlowKey> keys;  // one for each tuple that the request had
  std::vector<PacketId> packets;
  std::shared_ptr<const SharedAnswer> shared_answer;
  OpenQuery* handle = nullptr;

  // All that is set while it is open.
  auto members() {
    Journey& j = journey;
    return std::tie(j.id, j.retry_of, j.start, j.asked, j.client_netns, j.process, j.dns.question, j.dns.id,
                    j.dns.rcode, j.dns.truncated, j.dns.reply, j.question_hash, j.self_query, j.nat,
                    j.service, j.rejection, j.failed_call, request, reply, keys, packets, shared_answer);
  }
};

// Stands for a query, packed or not, for as long as it is open.
struct OpenQuery {
  struct Check {
    Time at{};
    OpenQuery* query = nullptr;  // null once it is settled or has a later check
  };

  Time start{};
  Check* check = nullptr;
  bool looked_at = false;
  bool crowded_out = false;  // later queries have taken its place under a key
  bool crowds_out = false;
  bool has_alike = false;  // another query has had one of its keys
  std::unique_ptr<Packed> packed;
  std::list<Query>::iterator unpacked;
  std::list<OpenQuery>::iterator position;
};

class OpenQueries {
 public:
  static constexpr size_t kMostUnpacked = 1024;
  // Of queries with one tuple and id, since each lookup visits them all.
  static constexpr size_t kMostAlike = 256;
  static constexpr size_t kMostPackedBytes = 40 << 20;

  struct Carrier {
    OpenQuery* query = nullptr;
    Leg leg = Leg::request;
  };

  Query& add(Time start);
  void add_key(Query& query, const FlowKey& key);
  // Returns false if the query has too many already.
  bool add_packet(Query& query, PacketId packet, Leg leg);
  void remove(Query& query);

  // Unpacks it if need be. The result lasts until pack() or remove() is called on it.
  Query& open(OpenQuery& handle) { return handle.packed ? unpack_in_place(handle) : *handle.unpacked; }
  // Leaves it packed.
  Query copy_of(const OpenQuery& handle) const;
  // The query that has been unpacked the longest, if too many are.
  Query* surplus() { return unpacked_.size() > kMostUnpacked ? &unpacked_.front() : nullptr; }
  // Returns false if there is no room.
  bool pack(Query& query);

  // Null if the packet is no query's. The result lasts until a packet is added or a query removed.
  const Carrier* carrier_of(PacketId packet) const {
    const auto found = by_packet_.find(packet);
    return found == by_packet_.end() ? nullptr : &found->second;
  }
  template <typename Visit>
  void for_each_with(const FlowKey& key, Visit visit) {
    const auto found = by_key_.find(FlowKey::Hash()(key));
    if (found == by_key_.end()) return;
    const auto try_one = [&](OpenQuery* handle) {
      if (Query& query = open(*handle); holds(query.keys, key)) visit(query);
    };
    try_one(found->second.first);
    if (const auto& others = found->second.others) std::for_each(others->begin(), others->end(), try_one);
  }

  // The oldest first.
  std::list<OpenQuery>& all() { return all_; }
  const std::list<OpenQuery>& all() const { return all_; }

 private:
  // The queries with one key, in the order in which they got it. Nearly all are alone.
  struct Alike {
    OpenQuery* first = nullptr;
    std::unique_ptr<std::vector<OpenQuery*>> others;  // never empty
  };

  static void add_alike(Alike& alike, OpenQuery& handle);
  static void remove_alike(Alike& alike, const OpenQuery& handle);
  Query& take_spare(OpenQuery& handle);
  Query& unpack_in_place(OpenQuery& handle);
  void recycle(Query& query);

  std::list<OpenQuery> all_;
  std::list<OpenQuery> spare_handles_;
  std::list<Query> unpacked_;
  std::list<Query> spare_;
  size_t packed_bytes_ = 0;
  // By the key's hash, which takes far less room than the key.
  IdMap<Alike> by_key_;
  IdMap<Carrier> by_packet_;
};

}  // namespace dnstrace
