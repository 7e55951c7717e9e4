# Prometheus alert rules for Ratchet. docs/operations.md says what to do about each.
#
# Every instance reports the gauges of the whole fleet, so the rules fold them by
# job and projection. Give each database's instances a job of their own.
groups:
  - name: ratchet
    rules:
      - alert: RatchetAbsent
        expr: absent(ratchet_status_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance of Ratchet is being scraped.

      - alert: RatchetDatabaseUnreadable
        expr: max by (job, projection) (ratchet_status_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No instance can read the state of {{ $labels.projection }} from the database."

      - alert: RatchetStopped
        expr: max by (job, projection) (ratchet_state{state="stopped"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.projection }} has stopped and needs a person."

      - alert: RatchetPaused
        expr: max by (job, projection) (ratchet_state{state="paused"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.projection }} is paused at its limit of dead letters."

      - alert: RatchetNoWriter
        expr: max by (job, projection) (ratchet_has_writer) == 0 unless on (job, projection) ratchet_state{state=~"not-built|stopped"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Nothing is writing {{ $labels.projection }}, so its view is going stale."

      - alert: RatchetRetrying
        expr: sum by (job, projection) (rate(ratchet_retries_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Kafka, the database or a registry keeps failing for {{ $labels.projection }}."

      - alert: RatchetLagging
        expr: max by (job, projection) (ratchet_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.projection }} was last up to date {{ $value | humanizeDuration }} ago."

      - alert: RatchetDeadLetters
        expr: max by (job, projection, reason) (ratchet_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.projection }} holds {{ $value }} dead letters for the reason {{ $labels.reason }}."

      - alert: RatchetRebuildStalled
        expr: max by (job, projection) (delta(ratchet_rebuild_progress_ratio[15m])) <= 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The rebuild of {{ $labels.projection }} is not gaining on the log."
