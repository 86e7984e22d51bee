policies:
  dns:
    target: head
    on_remove: revert # a node that is removed loses its records
    vars:
      key: { name: "{{ data.dns.key_name }}", secret: "{{ secret('tsig') }}" }
    resources:
      - type: dns_record
        for_each: &nodes "{{ fleet('nodes') | selectattr('facts.network.ipv4', 'defined') | list }}"
        name: "{{ item.name }}.{{ data.domain }}"
        record: A
        values: "{{ item.facts.network.ipv4 }}"
        zone: "{{ data.domain }}"
        server: "{{ data.dns.server }}"
        tsig: "{{ key }}"
        tag: forward
      - type: dns_record
        for_each: *nodes
        name: "{{ item.facts.network.ipv4 }}"
        record: PTR
        values: "{{ item.name }}.{{ data.domain }}"
        zone: "{{ data.dns.reverse_zone }}"
        server: "{{ data.dns.server }}"
        tsig: "{{ key }}"
        after: forward

outputs:
  addresses:
    value: "{{ fleet('nodes') | map(attribute='facts.network.ipv4', default=none) | select | list }}"
    waits_for: { policy: dns, hosts: head }
