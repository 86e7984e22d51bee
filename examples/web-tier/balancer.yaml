policies:
  haproxy:
    target: balancers
    resources:
      - { type: package, name: haproxy }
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

outputs:
  back_ends: "{{ fleet('web') | map(attribute='name') | list }}"
