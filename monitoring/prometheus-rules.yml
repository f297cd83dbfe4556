# Alerts on Tallystick itself. They expect the scrape jobs `tallystick-server` and `tallystick-worker`, for one ledger.
groups:
  - name: tallystick
    rules:
      - alert: TallystickNoServer
        expr: absent(up{job="tallystick-server"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Tallystick server answers, so nobody is told of lost rows.

      - alert: TallystickProcessDown
        expr: up{job=~"tallystick-server|tallystick-worker"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Restart it."

      - alert: TallystickNotReady
        expr: tallystick_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."

      - alert: TallystickNoWorker
        expr: max(tallystick_kafka_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running, so events are kept but not checked.

      - alert: TallystickKafkaUnreachable
        expr: max(tallystick_kafka_connected) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server can use Kafka. Jobs keep their events until one can.

      - alert: TallystickBehind
        expr: min(tallystick_fold_behind_seconds) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Checking is {{ $value | humanizeDuration }} behind, so alerts come late and gates stay shut.

      - alert: TallystickNoLeaseHolder
        expr: max(tallystick_lease_held) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server holds the lease, so nothing is notified, triggered or signed.

      - alert: TallystickServersDiffer
        expr: tallystick_lease_unserved_destinations > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has other receivers or secrets than the holder of the lease. Its log names them."

      - alert: TallystickNotificationStuck
        expr: tallystick_notifications_outbox_oldest_seconds > 600
        labels: {severity: critical}
        annotations:
          summary: A notification has waited {{ $value | humanizeDuration }} for {{ $labels.destination }}.

      - alert: TallystickTriggerStuck
        expr: tallystick_triggers_outbox_oldest_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: A trigger has waited {{ $value | humanizeDuration }} for {{ $labels.destination }}.

      - alert: TallystickNotificationGivenUp
        expr: delta(tallystick_notifications_outbox_dropped[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A notification to {{ $labels.destination }} was given up. The server's log says why.

      - alert: TallystickWorkerFailing
        expr: sum by (instance) (increase(tallystick_worker_failures_total[10m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps going back to its last commit. Its log says why."
