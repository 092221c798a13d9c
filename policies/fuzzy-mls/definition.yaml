# Fuzzy MLS (Cheng and others, 2007), as Lim, Cheng, Clark and Rohatgi set it up for policy evolution.
# sl is the subject's sensitivity level and ol the object's. A band is an order of magnitude of risk.
attributes:
  sl: {type: number, min: 0, max: 10}
  ol: {type: number, min: 0, max: 10}
bands:
  - name: allow
  - {name: band-1, mitigations: [log]}
  - {name: band-2, mitigations: [log, watermark]}
  - {name: band-3, mitigations: [log, watermark, notify-owner]}
  - {name: band-4, mitigations: [log, watermark, notify-owner, step-up]}
  - {name: band-5, mitigations: [log, watermark, notify-owner, step-up, no-download]}
  - {name: band-6, mitigations: [log, watermark, notify-owner, step-up, no-download, time-limit]}
  - {name: band-7, mitigations: [log, watermark, notify-owner, step-up, no-download, time-limit, record-session]}
  - {name: band-8, mitigations: [log, watermark, notify-owner, step-up, no-download, time-limit, record-session, escort]}
  - name: deny
