// Gives a pipeline the events that a kernel might, and collects its verdicts.
#pragma once

#include <gmock/gmock.h>

#include "capture/drop_table.h"
#include "fake_node.h"
#include "model/names.h"
#include "samples.h"
#include "session/pipeline.h"

namespace dnstrace {

class PipelineFixture : public testing::Test {
 protected:
  const Tuple asked{endpoint("10.244.1.5:40000"), endpoint("10.96.0.10:53")};
  Tuple translated{asked.src, endpoint("10.244.1.9:53")};

  PacketEvent packet(const Tuple& tuple, Leg leg, std::vector<uint8_t> bytes) {
    payload_ = std::move(bytes);
    return {.packet = ++last_packet_,
            .first_sight = true,
            .hop = {.leg = leg, .tuple = tuple},
            .payload_size = static_cast<uint32_t>(payload_.size()),
            .payload = payload_,
            .process = {77, ShortName::of("app")}};
  }

  void step(PacketEvent& event, Step step, NetnsId netns, uint32_t ifindex = 0) {
    now += 10us;
    event.hop.time = now;
    event.hop.step = step;
    event.hop.netns = netns;
    event.hop.ifindex = ifindex;
    pipeline.on_packet(event);
    event.first_sight = false;
    event.payload = {};
  }

  void drop(PacketEvent& event, NetnsId netns, std::string_view reason,
            std::string_view function = "somewhere") {
    event.hop.reason = reason;
    event.hop.function = function;
    drops_.classify(event.hop);
    step(event, Step::drop, netns);
  }

  // A query that has come as far as the node, and been translated there.
  PacketEvent query_on_node(uint16_t id = 1, std::string_view name = "web.shop") {
    PacketEvent event = packet(asked, Leg::request, dns_query(id, name));
    step(event, Step::send, kClientPod);
    step(event, Step::transmit, kClientPod, 2);
    step(event, Step::receive, kNode, kClientVeth);
    event.hop.tuple = translated;
    step(event, Step::forward, kNode);
    return event;
  }

  void deliver_query(uint16_t id = 1, std::string_view name = "web.shop") {
    PacketEvent event = query_on_node(id, name);
    step(event, Step::deliver, kServerPod);
  }

  // A reply that has come as far as the client's pod.
  PacketEvent reply_in_pod(uint16_t id = 1, uint8_t rcode = 0, std::string_view name = "web.shop") {
    PacketEvent event = packet(translated.reversed(), Leg::reply, dns_reply(id, rcode, name));
    step(event, Step::send, kServerPod);
    event.hop.tuple = asked.reversed();
    step(event, Step::receive, kClientPod, 2);
    return event;
  }

  void deliver_reply(uint16_t id = 1, uint8_t rcode = 0, std::string_view name = "web.shop") {
    PacketEvent event = reply_in_pod(id, rcode, name);
    step(event, Step::deliver, kClientPod);
  }

  void wait(Duration duration) {
    for (const Time end = now + duration; now < end;) pipeline.on_tick(now += 50ms);
  }

  // "outcome" or "outcome cause" for each exchange, once all have had time to settle.
  std::vector<std::string> verdicts() {
    wait(10s);
    std::vector<std::string> words;
    words.reserve(exchanges.size());
    for (const Exchange& each : exchanges) {
      words.push_back(std::string(name_of(each.outcome)) +
                      (each.finding ? " " + std::string(each.finding->cause) : ""));
    }
    return words;
  }

  FakeNode node;
  Time now{1000s};
  std::vector<Exchange> exchanges;
  std::vector<Recovery> recoveries;
  Pipeline pipeline{
      {},
      node,
      {[this](Exchange&& exchange) { exchanges.push_back(std::move(exchange)); }, [](const NodeChange&) {},
       [this](const Recovery& recovery) { recoveries.push_back(recovery); }}};

 private:
  DropClassifier drops_;
  PacketId last_packet_ = 0;
  std::vector<uint8_t> payload_;
};

}  // namespace dnstrace
