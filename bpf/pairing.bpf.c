#include "lib/pairing.h"

enum { RCODE_NAME_ERROR = 3, NO_WAY = DT_QUERY_WAYS, NO_TALLY = 1 << DT_TALLY_BITS, NS_PER_US = 1000 };

// Linux 5.10 has no atomic fetch. Of two CPUs that try at once, one at most goes on.
static __always_inline bool try_claim(__u32* claims) {
  __sync_fetch_and_add(claims, 1);
  return *(volatile __u32*)claims == 1;
}

// It follows each try, whatever came of that.
static __always_inline void end_claim(__u32* claims) {
  __sync_fetch_and_add(claims, -1);
}

static __always_inline struct datagram* datagram_at(__u32 site) {
  return bpf_map_lookup_elem(&datagrams, &site);
}

static __always_inline struct dt_query_set* set_for(const struct datagram* seen) {
  const __u32 index = spread(seen->id, DT_QUERY_SET_BITS);
  return bpf_map_lookup_elem(&query_sets, &index);
}

static __always_inline bool is_same_address(const union dt_address* one, const union dt_address* other) {
  return !((one->words[0] ^ other->words[0]) | (one->words[1] ^ other->words[1]));
}

static __always_inline bool is_same_client(const struct dt_socket_view* one,
                                           const struct dt_socket_view* other) {
  return one->client_port == other->client_port && is_same_address(&one->client, &other->client);
}

static __always_inline bool is_same_server(const struct dt_socket_view* one,
                                           const struct dt_socket_view* other) {
  return one->server_port == other->server_port && is_same_address(&one->server, &other->server);
}

// These ranks are zero if the datagram is not of that query, which has its id. The highest fits best. One
// socket may ask several servers with one id, and ask again with it.
static __always_inline __u32 rank_at_drop(const struct datagram* seen, const struct dt_query* query,
                                          bool is_open) {
  const struct dt_socket_view* view = &seen->view;
  const bool is_same_skb = seen->skb == (seen->is_reply ? query->reply_skb : query->request_skb);
  const bool is_from_client = query->asked.netns && is_same_client(view, &query->asked);
  const bool is_as_asked = is_from_client && is_same_server(view, &query->asked);
  // A way keeps its last query until it is used again, and that one's packets may yet be dropped.
  if (!is_open) return !seen->has_slot && (is_same_skb || (is_as_asked && seen->is_reply)) ? 5 : 0;
  if (seen->has_slot && !seen->is_reply) return 0;
  // A buffer that a card has sent is soon used for another packet, so the addresses say more.
  if (is_as_asked && seen->is_reply) return 8 + is_same_skb;
  if (is_same_skb) return 7;
  if (is_as_asked) return 6;
  if (is_from_client || (query->served.netns && is_same_client(view, &query->served))) return 4;
  // Masquerading leaves a reply from another node nothing else to be known by.
  return seen->is_reply && !query->served.netns && (use_of_port(view->server_port) & DT_PORT_DNS);
}

static __always_inline __u32 rank_at_server(const struct datagram* seen, const struct dt_query* query) {
  const struct dt_socket_view* view = &seen->view;
  const bool was_here = query->served.netns == view->netns && is_same_client(view, &query->served);
  if (seen->is_reply) return was_here ? 1 + !query->replied_at + 2 * is_same_server(view, &query->served) : 0;
  if (query->delivered_at) return was_here && is_same_server(view, &query->served);
  return seen->skb == query->request_skb ? 3 : 2 * is_same_client(view, &query->asked);
}

static __always_inline __u32 rank_at_client(const struct datagram* seen, const struct dt_query* query) {
  const struct dt_socket_view* view = &seen->view;
  if (query->asked.netns != view->netns || query->asked.client_port != view->client_port) return 0;
  if (is_same_server(view, &query->asked)) return 2;
  // It has missed reverse NAT.
  return seen->is_reply && seen->skb == query->reply_skb;
}

__noinline __u32 rank_way(__u32 site, __u32 way) {
  const struct datagram* seen = datagram_at(site);
  const struct dt_query_set* set = seen ? set_for(seen) : NULL;
  if (!set) return 0;
  const __u64 index = bounded(way, DT_QUERY_WAYS);
  const struct dt_query* query = &set->queries[index];
  if (site == DT_SITE_DROP) return rank_at_drop(seen, query, set->open_since[index]);
  if (!set->open_since[index]) return 0;
  return seen->is_reply == (site == DT_SITE_DELIVER) ? rank_at_client(seen, query)
                                                     : rank_at_server(seen, query);
}

// Of two that fit alike it takes the later, since the earlier one's buffer may have been used again.
__noinline __u32 find_way(__u32 site) {
  enum { RANK_SHIFT = 56, TIME_SHIFT = 64 - RANK_SHIFT };
  const struct datagram* seen = datagram_at(site);
  const struct dt_query_set* set = seen ? set_for(seen) : NULL;
  if (!set) return NO_WAY;
  __u64 best = 0;
#pragma unroll
  for (__u32 way = 0; way < DT_QUERY_WAYS; way++) {
    if (set->ids[way] != seen->id) continue;
    const __u64 began = set->queries[way].sent_at ?: set->queries[way].delivered_at;
    const __u64 fit = (__u64)rank_way(site, way) << RANK_SHIFT | began >> TIME_SHIFT;
    const __u64 candidate = fit * DT_QUERY_WAYS + way;
    if (candidate > best) best = candidate;
  }
  return best / DT_QUERY_WAYS >> RANK_SHIFT ? best % DT_QUERY_WAYS : NO_WAY;
}

static __always_inline void hand_over(struct dt_query* query) {
  if (query->handed_over) return;
  query->handed_over = true;
  query->table_hops = table_hops();
  const bool filling = bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > settings.wake_bytes;
  if (bpf_ringbuf_output(&records, query, sizeof(*query), filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
    __sync_fetch_and_add(&control.lost_records, 1);
}

static __always_inline void note_delivery(struct dt_query* query, const struct datagram* seen, __u64 time) {
  query->served = seen->view;
  query->buffer_limit = seen->buffer_limit;
  query->request_skb = seen->skb;
  barrier();
  query->delivered_at = time;
}

// For a query that is sent here, or that another node sent to a server here.
__noinline __u64 open_query(__u32 site) {
  const struct datagram* seen = datagram_at(site);
  struct dt_query_set* set = seen ? set_for(seen) : NULL;
  if (!set || !control.standing_by || !seen->payload || seen->has_slot ||
      !(use_of_port(seen->view.server_port) & DT_PORT_DNS))
    return UNPAIRED;
  const __u64 time = bpf_ktime_get_ns();
  const bool is_claimed = try_claim(&set->claims);
  __u64 way = 0;
  while (way < DT_QUERY_WAYS && set->open_since[way]) way++;
  if (!is_claimed || way == NO_WAY) {
    end_claim(&set->claims);
    return UNPAIRED;
  }
  way = bounded(way, DT_QUERY_WAYS);
  struct dt_query* query = &set->queries[way];
  __builtin_memset(query, 0, __builtin_offsetof(struct dt_query, process.name));
  query->type = DT_RECORD_QUERY;
  query->ipv6 = seen->ipv6;
  query->ip_id = seen->ip_id;
  query->packet = (time ^ (__u64)seen->id << 42) << PACKET_ID_SITE_BITS | PACKET_ID_PAIRED;
  if (site == DT_SITE_DELIVER) {
    note_delivery(query, seen, time);
  } else {
    query->asked = seen->view;
    query->request_skb = seen->skb;
    query->sent_at = time;
    read_process(&query->process);
    read_ipc_namespace(&query->process, seen->view.netns);
  }
  const __u64 size = chunk_size(0, seen->size);
  query->question_size = size;
  if (size) bpf_probe_read_kernel(query->question, size, (void*)seen->payload);
  set->ids[way] = seen->id;
  barrier();
  set->open_since[way] = time;
  end_claim(&set->claims);
  return PAIRED;
}

// As LatencyHistogram does it.
__noinline __u32 bucket_of(__u64 latency) {
  __u32 micros = latency / NS_PER_US;
  __u32 shift = 0;
#pragma unroll
  for (int bits = 8; bits > 0; bits /= 2) {
    if (micros < 8U << bits) continue;
    micros >>= bits;
    shift += bits;
  }
  if (micros >= 16) {
    micros >>= 1;
    shift++;
  }
  return shift * 8 + micros;
}

static __always_inline __u64 mix(__u64 hash, __u64 value) {
  return (hash ^ hash >> 32 ^ value) * 0x9e3779b97f4a7c15;
}

static __always_inline struct dt_tally* tally_at(__u32 index) {
  return bpf_map_lookup_elem(&tallies, &index);
}

// Of the few places where the tally with that tag may be, the first whose own tag is `wanted`.
__noinline __u32 find_tally(__u64 tag, __u64 wanted) {
  for (__u32 probe = 0; probe < DT_TALLY_PROBES; probe++) {
    const __u32 index = ((tag >> (64 - DT_TALLY_BITS)) + probe) & (NO_TALLY - 1);
    const struct dt_tally* tally = tally_at(index);
    if (tally && tally->tag == wanted) return index;
  }
  return NO_TALLY;
}

static __always_inline void start_tally(__u64 tag, const struct dt_query* query,
                                        const struct dt_socket_view* end, __u8 rcode) {
  struct dt_tally* tally = tally_at(find_tally(tag, DT_TALLY_FREE));
  if (!tally) return;
  if (try_claim(&tally->claims) && tally->tag == DT_TALLY_FREE) {
    tally->server = end->server;
    tally->server_port = end->server_port;
    tally->client_netns = query->asked.netns;
    tally->server_netns = query->served.netns;
    tally->ipv6 = query->ipv6;
    tally->rcode = rcode;
    barrier();
    tally->tag = tag;
  }
  end_claim(&tally->claims);
}

// False if user space must count it. That is also so for each tally's first, which shows what it stands for.
__noinline int count_answer(__u32 site, __u32 way, __u64 latency) {
  const struct datagram* seen = datagram_at(site);
  struct dt_query_set* set = seen ? set_for(seen) : NULL;
  if (!set) return false;
  struct dt_query* query = &set->queries[bounded(way, DT_QUERY_WAYS)];
  const struct dt_socket_view* end = query->served.netns ? &query->served : &query->asked;
  __u64 tag =
      mix(mix(end->server_port | (__u64)seen->rcode << 16, end->server.words[0]), end->server.words[1]);
  tag = mix(tag, (__u64)query->asked.netns << 32 | query->served.netns) | DT_TALLY_FIRST_TAG;
  const __u32 index = find_tally(tag, tag);
  struct dt_tally* tally = tally_at(index);
  if (!tally) {
    start_tally(tag, query, end, seen->rcode);
    return false;
  }
  __u64 bucket = bucket_of(latency);
  barrier_var(bucket);
  if (bucket >= DT_TALLY_BUCKETS) return false;
  __sync_fetch_and_add(&tally->total_ns, latency);
  __sync_fetch_and_add(&tally->buckets[bucket], 1);
  tally->touched = true;
  query->tally = index + 1;
  query->bucket = bucket;
  return true;
}

// An answer is counted as it leaves for another node, or comes to its socket, and may be dropped just after.
static __always_inline void take_back(struct dt_query* query) {
  struct dt_tally* tally = tally_at(query->tally - 1);
  __u64 bucket = query->bucket;
  barrier_var(bucket);
  if (!tally || bucket >= DT_TALLY_BUCKETS) return;
  __sync_fetch_and_add(&tally->buckets[bucket], -1);
  __sync_fetch_and_add(&tally->total_ns, query->sent_at ? query->sent_at - query->answered_at
                                                        : query->delivered_at - query->replied_at);
  query->tally = 0;
}

// The way is closed before the clock is read. So a query that user space has found open and overdue is always
// handed over, and never counted here as well.
static __always_inline bool close_query(struct dt_query_set* set, __u64 way, const struct datagram* seen) {
  struct dt_query* query = &set->queries[way];
  const __u64 since = set->open_since[way];
  const bool is_at_client = seen->site == DT_SITE_DELIVER;
  // Until this is done, the way is not given to another query.
  try_claim(&set->claims);
  set->open_since[way] = 0;
  const __u64 time = bpf_ktime_get_ns();
  const bool is_counted = !query->handed_over && time - since < settings.overdue_ns &&
                          (!seen->rcode || seen->rcode == RCODE_NAME_ERROR) &&
                          (!is_at_client || is_same_server(&seen->view, &query->asked)) &&
                          count_answer(seen->site, way, time - since);
  if (is_counted) {
    *(is_at_client ? &query->answered_at : &query->replied_at) = time;
    query->rcode = seen->rcode;
    query->reply_skb = seen->skb;
  } else {
    hand_over(query);
  }
  end_claim(&set->claims);
  return is_counted;
}

__noinline __u64 pair_datagram(__u32 site) {
  const struct datagram* seen = datagram_at(site);
  struct dt_query_set* set = seen ? set_for(seen) : NULL;
  if (!set) return UNPAIRED;
  __u64 way = find_way(site);
  if (way == NO_WAY) return seen->is_reply || site == DT_SITE_DROP ? UNPAIRED : open_query(site);
  way = bounded(way, DT_QUERY_WAYS);
  struct dt_query* query = &set->queries[way];
  const __u64 packet = query->packet + seen->is_reply;

  if (site == DT_SITE_DROP) {
    if (!set->open_since[way]) {
      // Another answer than the one that was counted, which may be a retry's.
      if (seen->is_reply && seen->skb != query->reply_skb) return UNPAIRED;
      // A server may close its socket with the query unread, long after user space has judged that.
      if (!seen->is_reply || !query->tally) return PAIRED;
      take_back(query);
    }
    hand_over(query);
    return packet;
  }
  if (!seen->is_reply && (site != DT_SITE_DELIVER || query->delivered_at)) {
    // A retry that looks the same. User space tells such tries apart.
    hand_over(query);
    set->open_since[way] = 0;
    return UNPAIRED;
  }
  if (seen->is_reply && (site == DT_SITE_DELIVER || !query->asked.netns)) {
    if (!close_query(set, way, seen)) return packet;
    // If it set out just before the waking, user space has taken it up on the way.
    return seen->has_slot ? UNPAIRED : PAIRED;
  }
  const __u64 time = bpf_ktime_get_ns();
  if (time - set->open_since[way] >= settings.overdue_ns) hand_over(query);
  if (seen->is_reply) {
    query->rcode = seen->rcode;
    query->reply_skb = seen->skb;
    query->replied_at = time;
  } else {
    note_delivery(query, seen, time);
  }
  return query->handed_over ? packet : PAIRED;
}
