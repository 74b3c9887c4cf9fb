"""Third-party XDP and tc programs."""

import os
from functools import partial

from ..cluster import CLIENT
from ..expect import Expectation, answered, failed, has
from ..faults import Fault, change, iptables, tc_filter
from ..libbpf import XDP_GENERIC, XDP_NATIVE, number, third_party
from ..scenario import Lab, Setup, broken, scripted
from ..system import Skip, kernel_has_tcx
from ..traffic import query


def xdp(program: str, mode: int) -> Fault:
    return change(lambda: third_party().attach_xdp("node1", CLIENT.veth, program, mode),
                  lambda: third_party().attach_xdp("node1", CLIENT.veth, None, mode))


def tc_program(name: str) -> Fault:
    return lambda: tc_filter("ingress", f"bpf da pinned {third_party().pinned(name)}", CLIENT.veth)()


def tail_call(stages: str, program: str) -> Fault:
    return change(lambda: third_party().put(stages, number(0), number(third_party().program(program))),
                  lambda: third_party().put(stages, number(0), None))


for name, mode in (("generic", XDP_GENERIC), ("native", XDP_NATIVE)):
    for kind, program, verdict in (("drop", "xdp_drop_every_query", "XDP_DROP"), ("abort", "xdp_abort_query", "XDP_ABORTED")):
        broken(f"xdp-{kind}-{name}", f"a {name} XDP program on the pod's veth gives {verdict}", xdp(program, mode), query(),
               core=True,
               expect=failed("dropped", "xdp-drop", where__device=CLIENT.veth, evidence__program=program,
                             evidence__verdict=verdict,
                             evidence__hook=f"xdp-{name}"))
    broken(f"xdp-pass-{name}", "an XDP program lets the query through, and a rule then drops it",
           given=xdp("xdp_let_through", mode),
           fault=iptables("node1", "-A FORWARD -p udp -j DROP"), traffic=query(),
           expect=failed("dropped", "firewall-rule", confidence="observed", evidence__chain="FORWARD"))

broken("tc-drop", "a tc program drops queries as they come from the pod",
       tc_program("tc_drop_query"),
       query(), core=True, expect=failed("dropped", "tc-drop", evidence__device=CLIENT.veth, evidence__hook="tc-ingress",
                                         evidence__program="tc_drop_query"))

broken("tc-drop-tail-call", "the attached program calls another, which drops them", tail_call("tc_stages", "tc_drop_query"),
       query(), failed("dropped", "tc-drop", evidence__program="tc_drop_query", evidence__attached="tc_entry"),
       given=tc_program("tc_entry"), core=True)

broken("xdp-drop-tail-call", "the same in XDP", tail_call("xdp_stages", "xdp_drop_every_query"), query(),
       failed("dropped", "xdp-drop", evidence__program="xdp_drop_every_query", evidence__attached="xdp_entry"),
       given=xdp("xdp_entry", XDP_GENERIC))


def redirect_nowhere(fault: Fault, expected: Expectation, lab: Lab) -> None:
    lab.observe(query(), [answered()], True)
    with fault():
        lab.await_hook(query(), lambda record: "redirect_target" in record["evidence"][0])
        lab.observe(query(), [{**expected, "evidence__redirect_target": 9999, "explanation": has("9999")}], False)


for kind, fault, expected in (
        ("tc", tc_program("tc_misdirect"),
         failed("dropped", "tc-drop", symptom="kernel-drop", evidence__program="tc_misdirect", evidence__verdict="redirect")),
        ("xdp", xdp("xdp_misdirect", XDP_GENERIC),
         failed("dropped", "xdp-drop", evidence__program="xdp_misdirect", evidence__verdict="XDP_REDIRECT"))):
    scripted("a program redirects queries to a device that is not there", Setup(), core=True,
             name=f"{kind}-redirect-nowhere")(partial(redirect_nowhere, fault, expected))

broken("tc-dnat-one-way", "a tc program does DNAT and no reverse NAT", tc_program("tc_dnat"), query(),
       failed("dropped", "reply-not-translated", evidence__program="tc_dnat", fix=has("replies too")))

broken("tc-dnat-checksum", "a tc program does DNAT and forgets the checksum", tc_program("tc_careless"), query(),
       failed("dropped", "bad-checksum", evidence__program__program="tc_careless", fix=has("csum_replace")))


@scripted("attaching a tc program is a change of the node", Setup())
def tc_program_change(lab: Lab) -> None:
    with tc_program("tc_entry")():
        lab.await_change(f"{CLIENT.veth}, tc ingress program tc_entry")


broken("tc-drop-action", "a tc action drops them on the uplink",
       tc_filter("egress", "protocol ip u32 match ip dport 53 0xffff action drop", "eth0"),
       query(), failed("dropped", "tc-drop", evidence__device="eth0", evidence__hook="tc-egress", evidence__program=has("u32")))


@scripted("a tcx program drops queries", Setup())
def tc_drop_tcx(lab: Lab) -> None:
    if not kernel_has_tcx():
        raise Skip("this kernel has no tcx")
    lab.observe(query(), [answered()], True)
    link = third_party().attach_tcx("node1", CLIENT.veth, "tc_drop_query")
    try:
        lab.await_change("program tc_drop_query")
        lab.observe(query(), [failed("dropped", "tc-drop", evidence__program="tc_drop_query")], False)
    finally:
        os.close(link)
