# Prometheus alert rules for `dnstrace --metrics`.
groups:
  - name: dnstrace
    rules:
      - alert: DnsQueriesFailing
        expr: |
          sum by (instance, cause) (rate(dnstrace_failures_total{kind="dns",ignored="false"}[5m]))
            / on (instance) group_left sum by (instance) (rate(dnstrace_exchanges_total{kind="dns"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of DNS queries on {{ $labels.instance }} fail with {{ $labels.cause }}"
      - alert: DnsBackendNotAnswering
        expr: |
          sum by (instance, backend) (rate(dnstrace_backend_queries_total{outcome!~"answered|abandoned|unknown"}[5m]))
            / sum by (instance, backend) (rate(dnstrace_backend_queries_total[5m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Most queries from {{ $labels.instance }} to {{ $labels.backend }} get no answer"
      - alert: DnsSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(dnstrace_latency_seconds_bucket{kind="dns"}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One DNS answer in a hundred on {{ $labels.instance }} takes over half a second"
      - alert: KubeletProbesLost
        expr: |
          sum by (instance, cause) (
            rate(dnstrace_failures_total{kind="probe",ignored="false",cause!~"server-.*|no-listener|slow-answer"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The network loses the kubelet's probes on {{ $labels.instance }}: {{ $labels.cause }}"
      - alert: DnstraceLosingEvents
        expr: rate(dnstrace_lost_events_total[5m]) > 0 or rate(dnstrace_unrecorded_exchanges_total[5m]) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "dnstrace on {{ $labels.instance }} cannot keep up, so failures may go unseen"
