# For `promtool test rules`: test_metrics.py raises an incident's alert for real too.
rule_files: [../../docker/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="densio", instance="ill"}', values: 0x60}
      - {series: 'densio_writable{instance="ill"}', values: 0x60}
      - {series: 'densio_refusals_total{instance="ill", status="503"}', values: 0+9x60}
      - {series: 'densio_request_seconds_bucket{instance="ill", kind="write", le="1.0"}', values: 0+90x60}
      - {series: 'densio_request_seconds_bucket{instance="ill", kind="write", le="5.0"}', values: 0+100x60}
      - {series: 'densio_request_seconds_bucket{instance="ill", kind="write", le="+Inf"}', values: 0+100x60}
      - {series: 'densio_readings_total{instance="ill", outcome="accepted"}', values: 0+90x60}
      - {series: 'densio_readings_total{instance="ill", outcome="stale"}', values: 0+10x60}
      - {series: 'densio_snapshot_failures_total{instance="ill"}', values: 0+1x60}
      - {series: 'densio_streams{instance="ill"}', values: 95x60}
      - {series: 'densio_streams_limit{instance="ill"}', values: 100x60}
      - {series: 'densio_notices_waiting{instance="ill", receiver="1 (json)"}', values: 3x60}
      - {series: 'densio_incidents_open{instance="ill", severity="warning"}', values: 201x60}
      - {series: 'densio_jobs{instance="ill", status="queued"}', values: 3x60}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 45m
        exp_samples: [{labels: "{}", value: 10}]
  - interval: 1m
    input_series:
      - {series: 'up{job="densio", instance="well"}', values: 1x60}
      - {series: 'densio_writable{instance="well"}', values: 1x60}
      - {series: 'densio_refusals_total{instance="well", status="404"}', values: 0+9x60}
      - {series: 'densio_readings_total{instance="well", outcome="accepted"}', values: 0+99x60}
      - {series: 'densio_readings_total{instance="well", outcome="stale"}', values: 0+1x60}
      - {series: 'densio_streams{instance="well"}', values: 50x60}
      - {series: 'densio_streams_limit{instance="well"}', values: 100x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 45m, exp_samples: []}
  - interval: 2m  # so that the hour does not begin and end on a sample
    input_series:
      - {series: 'densio_snapshot_failures_total{instance="once"}', values: 0x35 1x40}
      - {series: 'densio_snapshot_failures_total{instance="twice"}', values: 0x35 1x2 2x38}
      - {series: 'densio_snapshot_failures_total{instance="restarted"}', values: 5x35 0x2 1x38}
    alert_rule_test:
      - alertname: DensioSnapshotsFailing
        eval_time: 91m
        exp_alerts:
          - exp_labels: {instance: twice, severity: warning}
            exp_annotations: {summary: "twice cannot save snapshots, so its log grows"}
      - {alertname: DensioSnapshotsFailing, eval_time: 145m, exp_alerts: []}
  - interval: 1m  # One alert lasts through a new message, and two replicas make no second.
    input_series:
      - {series: 'densio_incident_open{job="densio", instance="a", id="7", stream="s", severity="warning", message="first"}', values: 1x4 stale}
      - {series: 'densio_incident_open{job="densio", instance="a", id="7", stream="s", severity="warning", message="second"}', values: _x5 1x60 stale}
      - {series: 'densio_incident_open{job="densio", instance="b", id="7", stream="s", severity="warning", message="second"}', values: _x5 1x60 stale}
      - {series: 'densio_incident_open{job="densio", instance="a", id="8", stream="t", severity="info", message="slight"}', values: 1x70}
    alert_rule_test:
      - alertname: DensioIncident
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: densio, id: 7, stream: s, severity: warning}
            exp_annotations: {summary: "s: second"}
      - {alertname: DensioIncident, eval_time: 67m, exp_alerts: []}
    promql_expr_test:
      - expr: sum(ALERTS_FOR_STATE)  # when it began
        eval_time: 60m
        exp_samples: [{labels: "{}", value: 0}]
