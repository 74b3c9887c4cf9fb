# For promtool: each alert fires for the bad node, and for it alone.
rule_files: [../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'dnstrace_exchanges_total{instance="good",kind="dns",outcome="answered"}', values: 0+600x30}
      - {series: 'dnstrace_failures_total{instance="good",kind="dns",cause="network-policy",ignored="true"}', values: 0+300x30}
      - {series: 'dnstrace_backend_queries_total{instance="good",backend="10.0.0.9:53",outcome="answered"}', values: 0+600x30}
      - {series: 'dnstrace_exchanges_total{instance="bad",kind="dns",outcome="dropped"}', values: 0+600x30}
      - {series: 'dnstrace_failures_total{instance="bad",kind="dns",cause="no-route",ignored="false"}', values: 0+300x30}
      - {series: 'dnstrace_failures_total{instance="bad",kind="probe",cause="no-route",ignored="false"}', values: 0+6x30}
      - {series: 'dnstrace_backend_queries_total{instance="bad",backend="10.0.0.9:53",outcome="dropped"}', values: 0+600x30}
      - {series: 'dnstrace_latency_seconds_bucket{instance="bad",kind="dns",le="1"}', values: 0+60x30}
      - {series: 'dnstrace_latency_seconds_bucket{instance="bad",kind="dns",le="+Inf"}', values: 0+60x30}
      - {series: 'dnstrace_lost_events_total{instance="bad"}', values: 0+60x30}
      - {series: 'dnstrace_lost_events_total{instance="good"}', values: 0+0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: DnsQueriesFailing
        exp_alerts:
          - exp_labels: {instance: bad, cause: no-route, severity: warning}
            exp_annotations: {summary: "50% of DNS queries on bad fail with no-route"}
      - eval_time: 20m
        alertname: DnsBackendNotAnswering
        exp_alerts:
          - exp_labels: {instance: bad, backend: "10.0.0.9:53", severity: critical}
            exp_annotations: {summary: "Most queries from bad to 10.0.0.9:53 get no answer"}
      - eval_time: 20m
        alertname: DnsSlow
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "One DNS answer in a hundred on bad takes over half a second"}
      - eval_time: 20m
        alertname: KubeletProbesLost
        exp_alerts:
          - exp_labels: {instance: bad, cause: no-route, severity: warning}
            exp_annotations: {summary: "The network loses the kubelet's probes on bad: no-route"}
      - eval_time: 20m
        alertname: DnstraceLosingEvents
        exp_alerts:
          - exp_labels: {instance: bad, severity: info}
            exp_annotations: {summary: "dnstrace on bad cannot keep up, so failures may go unseen"}
