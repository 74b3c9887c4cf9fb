#include "relate/victims.h"

namespace dnstrace {
namespace {

constexpr size_t kMostOfOwner = 32;
// A Service that sends this many in a row elsewhere has dropped the backend that failed.
constexpr uint32_t kEnoughFromOthers = 32;

uint64_t mixed(std::initializer_list<uint64_t> parts) {
  uint64_t hash = 0;
  for (const uint64_t part : parts) hash = (hash ^ hash >> 29 ^ part) * 0x9e3779b97f4a7c15;
  return hash;
}

bool is_later_with_same_question(const Request& answered, const Request& failed) {
  return answered.time >= failed.time && (failed.question == 0 || failed.question == answered.question);
}

}  // namespace

Request Request::of(const Exchange& exchange) {
  const Party& client = exchange.client;
  const Endpoint& target = exchange.target.endpoint;
  const Endpoint& backend = exchange.backend.endpoint;
  // A call that failed has no source address.
  const uint64_t sender = client.netns != 0 ? client.netns : client.endpoint.address.hash();
  const uint64_t node = exchange.nodes.empty() ? 0 : std::hash<std::string>()(exchange.nodes.front());
  const bool must_hash = exchange.question_hash == 0 && exchange.dns.question;
  return {mixed({node, sender, static_cast<uint64_t>(exchange.protocol), target.address.hash(), target.port}),
          mixed({backend.address.hash(), backend.port}),
          must_hash ? exchange.dns.question->hash() : exchange.question_hash, client.endpoint.port,
          exchange.start};
}

Request Request::wanted_by(const Exchange& failure) {
  Request request = of(failure);
  if (failure.backend.endpoint == failure.target.endpoint) request.backend = 0;
  // A server may fail some names and answer others.
  if (failure.outcome != Outcome::answered && failure.outcome != Outcome::unanswered) request.question = 0;
  return request;
}

bool Request::mends(const Request& wanted) const {
  return flow == wanted.flow && is_later_with_same_question(*this, wanted) &&
         (wanted.backend == 0 || wanted.backend == backend);
}

std::vector<Time> RecentAnswers::mending(const Exchange& failure) const {
  const Request failed = Request::wanted_by(failure);
  std::vector<Time> times;
  for (const Request& answered : slots_[failed.flow % slots_.size()].answers) {
    if (answered.mends(failed)) times.push_back(answered.time);
  }
  return times;
}

void Victims::add(Owner owner, const Exchange& failure) {
  add({owner, Request::wanted_by(failure),
       reached_server(failure) || failure.outcome == Outcome::unanswered});
}

void Victims::add(const Victim& victim) {
  const Request& request = victim.request;
  for (auto [entry, end] = by_flow_.equal_range(request.flow); entry != end; ++entry) {
    Victim& known = entry->second;
    if (known.owner != victim.owner || known.request.backend != request.backend ||
        known.request.question != request.question)
      continue;
    known = victim;
    return;
  }
  std::deque<uint64_t>& flows = flows_[victim.owner];
  if (flows.size() >= kMostOfOwner) {
    erase_one(victim.owner, flows.front());
    flows.pop_front();
  }
  flows.push_back(request.flow);
  by_flow_.emplace(request.flow, victim);
}

void Victims::erase_one(Owner owner, uint64_t flow) {
  auto oldest = by_flow_.end();
  for (auto [entry, end] = by_flow_.equal_range(flow); entry != end; ++entry) {
    if (entry->second.owner == owner &&
        (oldest == by_flow_.end() || entry->second.request.time < oldest->second.request.time))
      oldest = entry;
  }
  if (oldest != by_flow_.end()) by_flow_.erase(oldest);
}

void Victims::forget(Owner owner) {
  for (const uint64_t flow : flows_[owner]) erase_one(owner, flow);
  flows_.erase(owner);
}

void Victims::move(Owner from, Owner to) {
  std::vector<Victim> moved;
  for (const auto& [flow, victim] : by_flow_) {
    if (victim.owner == from) moved.push_back({to, victim.request, victim.was_delivered});
  }
  forget(from);
  for (const Victim& victim : moved) add(victim);
}

std::vector<Victims::Owner> Victims::mended_by(const Request& answered) {
  std::vector<Owner> owners;
  for (auto [entry, end] = by_flow_.equal_range(answered.flow); entry != end; ++entry) {
    Victim& victim = entry->second;
    const Request& failed = victim.request;
    if (!is_later_with_same_question(answered, failed)) continue;
    // From the same port, only a new conntrack entry can have led to another backend.
    if (failed.backend == 0 || failed.backend == answered.backend || failed.port == answered.port ||
        ++victim.other_answers >= kEnoughFromOthers)
      add_once(owners, victim.owner);
  }
  return owners;
}

std::vector<Victims::Owner> Victims::passed_by(const Request& delivered) const {
  std::vector<Owner> owners;
  for (auto [entry, end] = by_flow_.equal_range(delivered.flow); entry != end; ++entry) {
    const auto& [owner, failed, was_delivered, other_answers] = entry->second;
    if (!was_delivered && delivered.time > failed.time &&
        (failed.backend == 0 || failed.backend == delivered.backend))
      add_once(owners, owner);
  }
  return owners;
}

std::vector<Victims::Owner> Victims::on_flow(uint64_t flow) const {
  std::vector<Owner> owners;
  for (auto [entry, end] = by_flow_.equal_range(flow); entry != end; ++entry)
    add_once(owners, entry->second.owner);
  return owners;
}

}  // namespace dnstrace
