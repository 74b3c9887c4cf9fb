// The page's style and script. Neither holds anything from a recording.
#pragma once

#include <string_view>

namespace dnstrace {

constexpr std::string_view kPageStyle = R"css(
:root { color-scheme: light dark; --text: #1c2430; --soft: #5b6675; --line: #d5dae1; --page: #fff; --panel: #f5f7f9;
  --bad: #c22f2f; --bad-panel: #fdecec; --note: #9a6700; --good: #24824a }
@media (prefers-color-scheme: dark) { :root { --text: #e2e6ec; --soft: #9aa5b4; --line: #39424f; --page: #14181e;
  --panel: #1d232b; --bad: #ff7b72; --bad-panel: #3a1d1d; --note: #e3b341; --good: #56c880 } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--text); background: var(--page); max-width: 76rem;
  margin: 0 auto; padding: 1.5rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin: 0 } h2 { font-size: 1.15rem; margin: 2rem 0 .6rem } h3 { font-size: 1.05rem; margin: 0 }
p { margin: .35rem 0 } small, .soft, dt, th { color: var(--soft) } h3 small { font-weight: 400 }
code, pre { font: 13px ui-monospace, monospace } pre { overflow-x: auto } .bad { color: var(--bad) }
.cause { border: 1px solid var(--line); border-left: 4px solid var(--bad); border-radius: 6px; padding: .8rem 1rem;
  margin: .8rem 0 } .cause.ignored { border-left-color: var(--note) }
.cause.ended { border-left-color: var(--good) } .label { display: inline-block } .label::first-letter { text-transform: uppercase }
dl { display: grid; grid-template-columns: 5rem 1fr; gap: .2rem .6rem; margin: .6rem 0 } dd { margin: 0 }
.path { display: flex; flex-wrap: wrap; gap: .6rem 1.7rem; align-items: flex-start; margin: .8rem 1rem 0 0 }
.place { position: relative; background: var(--panel); border: 1px solid var(--line); border-radius: 6px;
  padding: .4rem .6rem; font-size: 13px; max-width: 22rem }
.place:not(:last-child)::after { content: "\2192"; position: absolute; right: -1.45rem; top: .1rem; font-size: 18px;
  color: var(--soft) }
.place ol { list-style: none; margin: .2rem 0 0; padding: 0 } .place:has(.lost) { border-color: var(--bad) }
.place.lost { border: 1px dashed var(--bad) } .lost { color: var(--bad); background: var(--bad-panel); font-weight: 600 }
li.lost::before, .place.lost b::before { content: "\2715  " }
svg { width: 100%; height: auto; overflow: visible } svg text { fill: var(--soft); font-size: 12px } svg rect { fill: var(--bad) }
svg .answers { fill: var(--good); opacity: .45 }
svg line { stroke: var(--line) } svg .change { stroke: var(--note); fill: var(--note) }
svg .recovery { stroke: var(--good); fill: var(--good) }
table { border-collapse: collapse; width: 100%; font-size: 14px } meter { width: 7rem }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid var(--line) }
th, .whole { white-space: nowrap } input { font: inherit; padding: .35rem .6rem; width: min(28rem, 90%) }
)css";

constexpr std::string_view kPageScript = R"js(
const filter = document.getElementById("filter");
const rows = [...document.querySelectorAll("#exchanges tbody tr")];
function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of rows) row.hidden = !words.every(word => row.textContent.toLowerCase().includes(word));
  document.getElementById("shown").textContent = rows.filter(row => !row.hidden).length + " of " + rows.length;
}
filter.addEventListener("input", applyFilter);
filter.value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
applyFilter();
)js";

}  // namespace dnstrace
