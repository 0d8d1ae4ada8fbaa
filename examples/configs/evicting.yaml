# Queues take back their share, and within a queue a higher priority evicts a lower one.
actions: "enqueue, allocate, preempt, reclaim, backfill"
tiers:
  - plugins:
      - name: priority
      - name: gang
        enablePreemptable: false
        enableReclaimable: false
      - name: conformance
        enableReclaimable: false
  - plugins:
      - name: drf
        enablePreemptable: false
      - name: predicates
      - name: proportion
      - name: nodeorder
      - name: binpack
