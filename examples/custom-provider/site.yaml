# Sixty records in a rate-limited HTTP API. docs/custom-providers.md says how to run it.

data:
  api: http://127.0.0.1:8053

providers:
  api_record:
    description: A record in the example API.
    program: api-record.cjs # `npm run build` bundles src/api-record.ts into files/
    schema:
      required: [zone]
      properties:
        zone: { type: string, pattern: "^https?://" }
        value: { type: string }
        state: { enum: [present, absent] }
    batch_size: 25 # the most that the API takes in one job
    concurrency: 2
    lock: zone
    timeout: 30s

policies:
  records:
    target: all
    on_remove: revert
    resources:
      - type: api_record
        for_each: "{{ range(60) | list }}"
        name: "node-{{ item }}"
        zone: "{{ data.api }}/zones/{{ 'east' if item < 30 else 'west' }}"
        value: "10.0.0.{{ item }}"
        notify: exec:announce
      - type: exec
        name: announce
        command: echo The records changed.
        on_notify: true
