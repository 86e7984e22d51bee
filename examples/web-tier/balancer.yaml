policies:
  haproxy:
    target: balancers
    resources:
      - { type: package, for_each: [haproxy, curl], name: "{{ item }}" }
      # In one file, the certificate and its key change together.
      - type: file
        name: /etc/haproxy/site.pem
        content: "{{ secret('tls-certificate') }}\n{{ secret('tls-key') }}\n"
        mode: "0600"
        notify: service:haproxy
      - type: file
        name: /etc/haproxy/haproxy.cfg
        template: haproxy.cfg.j2
        validate: haproxy -c -f %s
        notify: service:haproxy
      - { type: service, name: haproxy, state: running, enabled: true, reload: true }
      - { type: firewall, name: public, ports: "{{ data.ports.public }}/tcp" }
      - type: check
        name: haproxy-listens
        tcp: "{{ facts.network.ipv4 }}:{{ data.ports.public }}"
        after: service:haproxy
      # haproxy's own checks accept any machine that answers. A command runs once for each text, so this tries each address
      # when it is new. A check would go on trying, and fail every balancer whenever a web host is down.
      - { type: file, name: /etc/haproxy/check-back-end, source: check-back-end }
      - type: exec
        for_each: "{{ fleet('web') | selectattr('facts.network.ipv4', 'defined') | list }}"
        name: reach {{ item.name }}
        command:
          - sh
          - etc/haproxy/check-back-end
          - "{{ item.name }}"
          - "{{ item.labels.address | default(item.facts.network.ipv4) }}:{{ item.data.ports.back_end }}"
        idempotent: true
        after: [file:/etc/haproxy/check-back-end, service:haproxy]

outputs:
  back_ends: "{{ fleet('web') | map(attribute='name') | list }}"
