# Every replica reports the whole fleet, so `max` makes one alert of what they all say.
groups:
  - name: densio-incidents
    rules:
      - alert: DensioIncident
        # The message is no label of the alert, which would else end and begin anew with each.
        expr: max by (job, id, stream, severity) (densio_incident_open{severity!="info"})
        annotations:
          summary: >-
            {{ $labels.stream }}: {{ with printf "densio_incident_open{job=%q,id=%q}"
            $labels.job $labels.id | query }}{{ . | first | label "message" }}{{ end }}
      - alert: DensioManyIncidents
        # Only 200 incidents have a series of their own.
        expr: max by (job) (sum without (severity) (densio_incidents_open{severity!="info"})) > 200
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} incidents are open; `densio incidents` lists them"

  - name: densio-service
    rules:
      - alert: DensioDown
        expr: up{job="densio"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: DensioCannotWrite
        expr: densio_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store readings; its /healthz says why"
      - alert: DensioServerErrors
        expr: sum without (status) (rate(densio_refusals_total{status=~"5.."}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps answering 5xx"
      - alert: DensioSlowWrites
        expr: histogram_quantile(0.99, rate(densio_request_seconds_bucket{kind="write"}[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One write in a hundred takes {{ $labels.instance }} over a second"
      - alert: DensioReadingsRefused
        expr: |
          sum without (instance, outcome) (rate(densio_readings_total{outcome=~"rejected|stale"}[10m]))
            / sum without (instance, outcome) (rate(densio_readings_total[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of readings are rejected or stale"
      - alert: DensioSnapshotsFailing
        # Two failures or more. `increase` extrapolates, and so makes a little over 1 of one.
        expr: densio_snapshot_failures_total - min_over_time(densio_snapshot_failures_total[1h]) > 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot save snapshots, so its log grows"
      - alert: DensioNoticesWaiting
        expr: max without (instance) (densio_notices_waiting) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Notices do not reach receiver {{ $labels.receiver }}; the server's log says why"
      - alert: DensioNearStreamLimit
        expr: densio_streams / densio_streams_limit > 0.9
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its --max-streams"
      - alert: DensioJobsWaiting
        expr: max without (instance) (densio_jobs{status="queued"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Jobs have been waiting for half an hour"
