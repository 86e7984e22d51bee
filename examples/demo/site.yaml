# A shop on web hosts, behind a load balancer that follows them as they join and leave.

policies:
  motd:
    target: all
    resources:
      - type: file
        name: /etc/motd
        content: "{{ host.name }} is managed by Trueup, which undoes changes made by hand.\n"
        mode: "0644"

  shop:
    target: web
    resources:
      - type: file
        name: /var/www/shop/index.html
        template: index.html.j2
        mode: "0644"
      - { type: module, name: shop, use: nginx, params: { site: shop } }

  balancer:
    target: balancers
    resources:
      - { type: module, name: balancer, use: nginx, params: { site: balancer } }

# Each policy that changes goes to one host first. If it fails there, that host is restored and the others never see it.
rollout: { canary: 1, batch: 100%, soak: 500ms, step_timeout: 2m, on_failure: rollback }

outputs:
  web_hosts: "{{ fleet('web') | map(attribute='name') | list }}"
