// Makes a long recording out of the healthy exchanges of a real one, each copy with its own port, ids and
// times. Two that are made of two nodes' recordings hold the two sides of the same queries.
#include <cstdio>
#include <random>

#include "recording/reader.h"
#include "recording/recorder.h"

namespace {

using namespace dnstrace;
using namespace dnstrace::recording;

struct Samples : Visitor {
  std::vector<Exchange> healthy;
  std::vector<Exchange> failed;

  void on_exchange(Exchange&& exchange, Purpose purpose) override {
    if (purpose == Purpose::settled && exchange.protocol == Protocol::udp && !exchange.frames.empty())
      (exchange.failed() ? failed : healthy).push_back(std::move(exchange));
  }
};

void vary(Exchange& exchange, RecordId id, Time start, std::minstd_rand& random) {
  const uint16_t old_port = std::exchange(exchange.client.endpoint.port, random());
  const auto ip_id = static_cast<uint16_t>(random());
  exchange.id = id;
  exchange.dns.id = random();
  exchange.dns.question = DnsQuestion{"web" + std::to_string(id % 7) + ".shop.svc.cluster.local", 1};
  exchange.start = start;
  for (Hop& hop : exchange.hops) {
    hop.time = start += Duration(random() % 20000);
    hop.ip_id = ip_id;
    for (Endpoint* end : {&hop.tuple.src, &hop.tuple.dst}) {
      if (end->port == old_port) end->port = exchange.client.endpoint.port;
    }
  }
  exchange.end = exchange.where.time = start;
  exchange.latency = start - exchange.start;
  // The UDP header, and the DNS id.
  for (Frame& frame : exchange.frames) {
    frame.headers.replace(frame.headers.size() - 8, 2,
                          reinterpret_cast<const char*>(&exchange.client.endpoint.port), 2);
    frame.headers.replace(frame.headers.size() - 2, 2, reinterpret_cast<const char*>(&ip_id), 2);
    frame.payload.replace(0, 2, reinterpret_cast<const char*>(&*exchange.dns.id), 2);
  }
}

Status make(const std::string& sample, const std::string& path, uint64_t count) {
  constexpr Duration kBetween = 100us;
  constexpr uint64_t kOneFailureIn = 100;
  const auto input = Input::open(sample);
  auto reader = input ? Reader::open(*input) : input.error();
  if (!reader) return reader.error();
  Samples samples;
  for (Result<bool> more = true; more && *more;) more = reader->read_block(samples);
  if (samples.healthy.empty() || samples.failed.empty())
    return Error{"the sample needs healthy and failed queries"};
  auto writer = PartWriter::open(path, UINT64_MAX, reader->header());
  if (!writer) return writer.error();
  Progress progress{Time(1h), reader->header().wall_offset};
  Recorder recorder(std::move(*writer), false, progress);
  std::minstd_rand seeds(1);
  for (uint64_t id = 1; id <= count; id++) {
    std::minstd_rand random(seeds() ^ id << 8);
    std::vector<Exchange>& kind = id % kOneFailureIn == 0 ? samples.failed : samples.healthy;
    Exchange& exchange = kind[random() % kind.size()];
    vary(exchange, id, progress.now += kBetween, random);
    recorder.add(exchange);
    if (id % (Recorder::kFlushInterval / kBetween) != 0) continue;
    recorder.flush(progress);
    recorder.wait_for_room(0, 1min);
  }
  return recorder.finish(progress, {progress.now});
}

}  // namespace

int main(int argc, char** argv) try {
  const Status status = argc == 4 ? make(argv[1], argv[2], std::stoull(argv[3]))
                                  : Error{"usage: make_recording SAMPLE FILE COUNT"};
  if (!status) std::fprintf(stderr, "%s\n", status.error().message.c_str());
  return status ? 0 : 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
