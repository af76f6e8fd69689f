groups:
  - name: skilld-daemon
    rules:
      - alert: SkilldDown
        # A target is skilld if its job is named so, or if it has lately said so.
        expr: up == 0 and on (job, instance) (up{job="skilld"} or last_over_time(skilld_info[1d]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "skilld on {{ $labels.instance }} does not answer, so its agents run ungoverned."

      - alert: SkilldHasProblems
        expr: skilld_problems > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "skilld on {{ $labels.instance }} cannot do all its work. Run `skilld health`."

      - alert: SkilldPolicyEscaped
        # SkilldHasProblems tells of the check `daemon`.
        expr: skilld_findings{severity="problem", check!="daemon"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "skilld on {{ $labels.instance }} fails its check `{{ $labels.check }}`. Run `skilld doctor`."

      - alert: SkilldWorkWentUngoverned
        # After an outage the event comes at once, often before the first scrape has seen a zero.
        expr: |
          increase(skilld_events_total{event="ungoverned"}[15m]) > 0
          or
          (skilld_events_total{event="ungoverned"} > 0 and on (job, instance) min_over_time(up[15m]) == 0)
        labels: {severity: warning}
        annotations:
          summary: "Work on {{ $labels.instance }} went ungoverned. Run `skilld status`."

      - alert: SkilldConfigRejected
        expr: increase(skilld_events_total{event="config_rejected"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "skilld on {{ $labels.instance }} rejected its configuration. Run `skilld doctor`."

      - alert: SkilldFleetUnreachable
        expr: skilld_fleet_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "skilld on {{ $labels.instance }} cannot reach its Redis. Run `skilld doctor`."

      - alert: SkilldLedgerLinesDropped
        expr: increase(skilld_dropped_lines_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "skilld on {{ $labels.instance }} has lost ledger lines. Free its disk."

      - alert: SkilldNotifyFailing
        expr: increase(skilld_notify_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A notification from {{ $labels.instance }} failed. Run `skilld doctor --notify`."

  - name: skilld-spend
    rules:
      - alert: SkilldCapNearlySpent
        expr: max by (cap, each) (skilld_cap_used_ratio) >= 0.8 < 1
        labels: {severity: warning}
        annotations:
          summary: "Cap {{ $labels.cap }}{{ with $labels.each }} ({{ . }}){{ end }} is {{ $value | humanizePercentage }} spent."

      - alert: SkilldCapSpent
        expr: max by (cap, each) (skilld_cap_used_ratio) >= 1
        labels: {severity: critical}
        annotations:
          summary: "Cap {{ $labels.cap }}{{ with $labels.each }} ({{ . }}){{ end }} is spent. `skilld caps` can raise it."

      - alert: SkilldSpendSpike
        # Over a dollar in the last hour, and five times the hourly average of the day before.
        expr: |
          sum by (skill) (increase(skilld_cost_usd_total[1h])) > 1
          unless
          sum by (skill) (increase(skilld_cost_usd_total[1h]))
            <= 5 * sum by (skill) (increase(skilld_cost_usd_total[1d] offset 1h)) / 24
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.skill }} is spending far more than usual. See `skilld top`."

      - alert: SkilldSkillKeepsHittingItsBudget
        expr: |
          sum by (skill) (increase(skilld_budget_stops_total{limit="budget"}[1h])) >= 3
          and
          sum by (skill) (increase(skilld_budget_stops_total{limit="budget"}[1h]))
            > 0.5 * sum by (skill) (increase(skilld_runs_total[1h]))
        labels: {severity: warning}
        annotations:
          summary: "Most runs of {{ $labels.skill }} are stopped by its budget. See `skilld suggest`."

      - alert: SkilldUnusualSpend
        expr: increase(skilld_events_total{event="unusual_spend"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Work on {{ $labels.instance }} is spending far outside the ordinary. See `skilld top`."

      - alert: SkilldUnpricedCalls
        expr: sum by (profile) (increase(skilld_unpriced_calls_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: "Profile {{ $labels.profile }} made calls that dollar caps cannot see. Add [prices]."

  - name: skilld-scheduler
    rules:
      - alert: SkilldLongWait
        expr: skilld_oldest_wait_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: "A run on {{ $labels.instance }} has been {{ $labels.state }} for over 10 minutes. See `skilld top`."

      - alert: SkilldRunStopped
        expr: increase(skilld_events_total{event="run_stopped"}[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "skilld on {{ $labels.instance }} stopped a run. See `skilld status`."

      - alert: SkilldRunHeld
        expr: increase(skilld_events_total{event="run_held"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A run on {{ $labels.instance }} was held for `extend` or `kill`. See `skilld status`."

      - alert: SkilldJobFailing
        expr: increase(skilld_events_total{event="job_failing"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A job on {{ $labels.instance }} keeps failing. See `skilld status`."

      - alert: SkilldLongPause
        expr: skilld_findings{check="paused", severity="warning"} > 0
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "Work on {{ $labels.instance }} has been paused for 12 hours. `skilld resume` lets it go on."

      - alert: SkilldDeadlock
        expr: increase(skilld_deadlocks_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "skilld on {{ $labels.instance }} stopped a run to break a deadlock."

      - alert: SkilldRunsLost
        expr: increase(skilld_lost_total[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Agents on {{ $labels.instance }} keep going away in the middle of runs."
