# promtool test rules rules.test.yaml
# Each case has a series that must fire and a neighbour that must not.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: a daemon that is down is noticed under any job name, and other targets are not
    interval: 1m
    input_series:
      - {series: 'up{job="agents", instance="a"}', values: 1 1 0x10}
      - {series: 'skilld_info{job="agents", instance="a"}', values: 1 1 stale}
      - {series: 'up{job="skilld", instance="never"}', values: 0x12}
      - {series: 'up{job="skilld", instance="well"}', values: 1x12}
      - {series: 'up{job="node", instance="b"}', values: 0x12}
    alert_rule_test:
      - {eval_time: 1m, alertname: SkilldDown, exp_alerts: []}
      - eval_time: 10m
        alertname: SkilldDown
        exp_alerts:
          - exp_labels: {severity: critical, job: agents, instance: a}
            exp_annotations: {summary: "skilld on a does not answer, so its agents run ungoverned."}
          - exp_labels: {severity: critical, job: skilld, instance: never}
            exp_annotations: {summary: "skilld on never does not answer, so its agents run ungoverned."}

  - name: failures fire while they are fresh
    interval: 1m
    input_series:
      - {series: 'skilld_problems{instance="a"}', values: 0 1x10}
      - {series: 'skilld_problems{instance="blip"}', values: 0x4 1 0x5}
      - {series: 'skilld_fleet_up{instance="a"}', values: 1 0x10}
      - {series: 'skilld_fleet_up{instance="blip"}', values: 1x4 0 1x5}
      - {series: 'skilld_dropped_lines_total{instance="a"}', values: 0 0 4x30}
      - {series: 'skilld_notify_failures_total{instance="a"}', values: 0 0 1x30}
      - {series: 'skilld_deadlocks_total{instance="a"}', values: 0 0 1x30}
      - {series: 'skilld_deadlocks_total{instance="restarted"}', values: 7 7 0x30}
      - {series: 'skilld_lost_total{instance="a"}', values: 0+1x4 4x30}
      - {series: 'skilld_lost_total{instance="once"}', values: 0 1x30}
    alert_rule_test:
      - eval_time: 5m
        alertname: SkilldHasProblems
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "skilld on a cannot do all its work. Run `skilld health`."}
      - eval_time: 5m
        alertname: SkilldFleetUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "skilld on a cannot reach its Redis. Run `skilld doctor`."}
      - eval_time: 5m
        alertname: SkilldLedgerLinesDropped
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "skilld on a has lost ledger lines. Free its disk."}
      - eval_time: 5m
        alertname: SkilldNotifyFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "A notification from a failed. Run `skilld doctor --notify`."}
      - eval_time: 5m
        alertname: SkilldDeadlock
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "skilld on a stopped a run to break a deadlock."}
      - eval_time: 5m
        alertname: SkilldRunsLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Agents on a keep going away in the middle of runs."}
      - {eval_time: 25m, alertname: SkilldLedgerLinesDropped, exp_alerts: []}
      - {eval_time: 25m, alertname: SkilldNotifyFailing, exp_alerts: []}
      - {eval_time: 25m, alertname: SkilldDeadlock, exp_alerts: []}
      - {eval_time: 25m, alertname: SkilldRunsLost, exp_alerts: []}

  - name: a cap warns once however many instances share it, then gives way to the critical alert
    interval: 1m
    input_series:
      - {series: 'skilld_cap_used_ratio{instance="a", cap="daily"}', values: 0.79 0.85 1.02 0}
      - {series: 'skilld_cap_used_ratio{instance="b", cap="daily"}', values: 0.79 0.84 0.99 0}
      - {series: 'skilld_cap_used_ratio{instance="a", cap="team", each="studio"}', values: 0 0 1 0}
    alert_rule_test:
      - {eval_time: 0m, alertname: SkilldCapNearlySpent, exp_alerts: []}
      - eval_time: 1m
        alertname: SkilldCapNearlySpent
        exp_alerts:
          - exp_labels: {severity: warning, cap: daily}
            exp_annotations: {summary: "Cap daily is 85% spent."}
      - {eval_time: 2m, alertname: SkilldCapNearlySpent, exp_alerts: []}
      - eval_time: 2m
        alertname: SkilldCapSpent
        exp_alerts:
          - exp_labels: {severity: critical, cap: daily}
            exp_annotations: {summary: "Cap daily is spent. `skilld caps` can raise it."}
          - exp_labels: {severity: critical, cap: team, each: studio}
            exp_annotations: {summary: "Cap team (studio) is spent. `skilld caps` can raise it."}
      - {eval_time: 3m, alertname: SkilldCapSpent, exp_alerts: []}

  - name: a spike is measured against the skill's own past, and a new skill has none
    interval: 5m
    input_series:
      - {series: 'skilld_cost_usd_total{skill="steady"}', values: 0+1x312}
      - {series: 'skilld_cost_usd_total{skill="runaway"}', values: 0+0.01x300 4+1x11}
      - {series: 'skilld_cost_usd_total{skill="new"}', values: _x304 0+1x8}
      - {series: 'skilld_cost_usd_total{skill="cheap"}', values: 0x300 0+0.01x11}
    alert_rule_test:
      - eval_time: 26h
        alertname: SkilldSpendSpike
        exp_alerts:
          - exp_labels: {severity: warning, skill: runaway}
            exp_annotations: {summary: "runaway is spending far more than usual. See `skilld top`."}
          - exp_labels: {severity: warning, skill: new}
            exp_annotations: {summary: "new is spending far more than usual. See `skilld top`."}

  - name: a budget is blamed only when it stops most runs
    interval: 1m
    input_series:
      - {series: 'skilld_budget_stops_total{skill="tight", limit="budget"}', values: 0+1x10}
      - {series: 'skilld_runs_total{skill="tight"}', values: 0+1x10}
      - {series: 'skilld_budget_stops_total{skill="busy", limit="budget"}', values: 0+1x10}
      - {series: 'skilld_runs_total{skill="busy"}', values: 0+10x10}
      - {series: 'skilld_budget_stops_total{skill="capped", limit="cap"}', values: 0+1x10}
      - {series: 'skilld_runs_total{skill="capped"}', values: 0+1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: SkilldSkillKeepsHittingItsBudget
        exp_alerts:
          - exp_labels: {severity: warning, skill: tight}
            exp_annotations: {summary: "Most runs of tight are stopped by its budget. See `skilld suggest`."}

  - name: unpriced calls and long waits are named
    interval: 1m
    input_series:
      - {series: 'skilld_unpriced_calls_total{profile="studio"}', values: 0 1x20}
      - {series: 'skilld_unpriced_calls_total{profile="default"}', values: 0x20}
      - {series: 'skilld_oldest_wait_seconds{instance="a", state="blocked"}', values: 0+60x20}
      - {series: 'skilld_oldest_wait_seconds{instance="a", state="queued"}', values: 30x20}
    alert_rule_test:
      - eval_time: 5m
        alertname: SkilldUnpricedCalls
        exp_alerts:
          - exp_labels: {severity: info, profile: studio}
            exp_annotations: {summary: "Profile studio made calls that dollar caps cannot see. Add [prices]."}
      - {eval_time: 10m, alertname: SkilldLongWait, exp_alerts: []}
      - eval_time: 11m
        alertname: SkilldLongWait
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, state: blocked}
            exp_annotations: {summary: "A run on a has been blocked for over 10 minutes. See `skilld top`."}

  - name: each event fires its own alert while it is fresh
    interval: 1m
    input_series:
      - {series: 'skilld_events_total{event="ungoverned", instance="a"}', values: 0 0 1x90}
      - {series: 'skilld_events_total{event="ungoverned", instance="old"}', values: 3x92}
      - {series: 'skilld_events_total{event="config_rejected", instance="a"}', values: 0 0 1x90}
      - {series: 'skilld_events_total{event="config_rejected", instance="old"}', values: 3x92}
      - {series: 'skilld_events_total{event="unusual_spend", instance="a"}', values: 0 0 1x90}
      - {series: 'skilld_events_total{event="unusual_spend", instance="old"}', values: 3x92}
      - {series: 'skilld_events_total{event="run_stopped", instance="a"}', values: 0 0 1x90}
      - {series: 'skilld_events_total{event="run_stopped", instance="old"}', values: 3x92}
      - {series: 'skilld_events_total{event="run_held", instance="a"}', values: 0 0 1x90}
      - {series: 'skilld_events_total{event="run_held", instance="old"}', values: 3x92}
      - {series: 'skilld_events_total{event="job_failing", instance="a"}', values: 0 0 1x90}
      - {series: 'skilld_events_total{event="job_failing", instance="old"}', values: 3x92}
    alert_rule_test:
      - eval_time: 5m
        alertname: SkilldWorkWentUngoverned
        exp_alerts:
          - exp_labels: {severity: warning, event: ungoverned, instance: a}
            exp_annotations: {summary: "Work on a went ungoverned. Run `skilld status`."}
      - {eval_time: 90m, alertname: SkilldWorkWentUngoverned, exp_alerts: []}
      - eval_time: 5m
        alertname: SkilldConfigRejected
        exp_alerts:
          - exp_labels: {severity: warning, event: config_rejected, instance: a}
            exp_annotations: {summary: "skilld on a rejected its configuration. Run `skilld doctor`."}
      - {eval_time: 90m, alertname: SkilldConfigRejected, exp_alerts: []}
      - eval_time: 5m
        alertname: SkilldUnusualSpend
        exp_alerts:
          - exp_labels: {severity: warning, event: unusual_spend, instance: a}
            exp_annotations: {summary: "Work on a is spending far outside the ordinary. See `skilld top`."}
      - {eval_time: 90m, alertname: SkilldUnusualSpend, exp_alerts: []}
      - eval_time: 5m
        alertname: SkilldRunStopped
        exp_alerts:
          - exp_labels: {severity: info, event: run_stopped, instance: a}
            exp_annotations: {summary: "skilld on a stopped a run. See `skilld status`."}
      - {eval_time: 90m, alertname: SkilldRunStopped, exp_alerts: []}
      - eval_time: 5m
        alertname: SkilldRunHeld
        exp_alerts:
          - exp_labels: {severity: warning, event: run_held, instance: a}
            exp_annotations: {summary: "A run on a was held for `extend` or `kill`. See `skilld status`."}
      - {eval_time: 90m, alertname: SkilldRunHeld, exp_alerts: []}
      - eval_time: 5m
        alertname: SkilldJobFailing
        exp_alerts:
          - exp_labels: {severity: warning, event: job_failing, instance: a}
            exp_annotations: {summary: "A job on a keeps failing. See `skilld status`."}
      - {eval_time: 90m, alertname: SkilldJobFailing, exp_alerts: []}

  - name: work during an outage is noticed though no scrape saw the counter rise
    interval: 1m
    input_series:
      - {series: 'up{job="skilld", instance="a"}', values: 0x3 1x30}
      - {series: 'skilld_events_total{job="skilld", event="ungoverned", instance="a"}', values: _x4 1x30}
      - {series: 'up{job="skilld", instance="quiet"}', values: 0x3 1x30}
      - {series: 'skilld_events_total{job="skilld", event="ungoverned", instance="quiet"}', values: _x4 0x30}
    alert_rule_test:
      - eval_time: 6m
        alertname: SkilldWorkWentUngoverned
        exp_alerts:
          - exp_labels: {severity: warning, event: ungoverned, job: skilld, instance: a}
            exp_annotations: {summary: "Work on a went ungoverned. Run `skilld status`."}
      - {eval_time: 30m, alertname: SkilldWorkWentUngoverned, exp_alerts: []}

  - name: a problem fires if it lasts, and of the warnings only a long pause does
    interval: 1m
    input_series:
      - {series: 'skilld_findings{check="unattached", severity="problem", instance="a"}', values: 1x20}
      - {series: 'skilld_findings{check="config", severity="problem", instance="edit"}', values: 0x8 1 1 0x9}
      - {series: 'skilld_findings{check="daemon", severity="problem", instance="a"}', values: 1x20}
      - {series: 'skilld_findings{check="paused", severity="warning", instance="a"}', values: 1x800}
      - {series: 'skilld_findings{check="observe", severity="warning", instance="b"}', values: 1x800}
    alert_rule_test:
      - eval_time: 10m
        alertname: SkilldPolicyEscaped
        exp_alerts:
          - exp_labels: {severity: critical, check: unattached, instance: a}
            exp_annotations: {summary: "skilld on a fails its check `unattached`. Run `skilld doctor`."}
      - {eval_time: 11h, alertname: SkilldLongPause, exp_alerts: []}
      - eval_time: 13h
        alertname: SkilldLongPause
        exp_alerts:
          - exp_labels: {severity: warning, check: paused, instance: a}
            exp_annotations: {summary: "Work on a has been paused for 12 hours. `skilld resume` lets it go on."}
