# `max without (instance)` makes one alert of what several replicas report.
groups:
  - name: densio-streams
    rules:
      - alert: DensioStreamChanged
        expr: max without (instance) (densio_stream_event_timestamp_seconds)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }}: {{ $labels.kind }}"
      - alert: DensioStreamsChangedTogether
        expr: max without (instance) (densio_group_changed)
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} events in streams named {{ $labels.prefix }}*"
      - alert: DensioStreamSilent
        expr: time() - max without (instance) (densio_stream_silent_since_seconds)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has been silent for {{ $value | humanizeDuration }}"
      - alert: DensioStreamsSilentTogether
        expr: max without (instance) (densio_group_silent)
        labels: {severity: critical}
        annotations:
          summary: "Streams named {{ $labels.prefix }}* fell silent together"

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
