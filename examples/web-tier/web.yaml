policies:
  deploy-user:
    target: web
    resources:
      - { type: user, name: deploy, home: /home/deploy, shell: /bin/bash }
      - type: authorized_key
        for_each: "{{ data.deploy_keys }}"
        name: "deploy for {{ item.key }}"
        user: deploy
        key: "{{ item.value }}"
        on_remove: revert # a key that leaves the list leaves the hosts
      - { type: directory, name: /srv/shop/public, owner: deploy, mode: "0755" }
      # A first page, until a deployment replaces it.
      - type: exec
        name: first-page
        command: echo "{{ data.domain }} is ready." > index.html
        cwd: /srv/shop/public
        creates: /srv/shop/public/index.html
        tag: content

  nginx:
    target: web
    resources:
      - { type: package, name: nginx }
      - type: file
        name: /etc/nginx/nginx.conf
        template: nginx.conf.j2
        validate: nginx -t -q -c %s
        notify: service:nginx
      - { type: service, name: nginx, state: running, enabled: true, reload: true, after: content }
      # `validate` stops a config that nginx can't read. This stops one that it can read, and that serves nothing.
      - type: check
        name: front-page
        http: "http://{{ facts.network.ipv4 }}:{{ data.ports.back_end }}/"
        after: service:nginx

  back-end-firewall:
    target: web
    resources:
      - type: firewall
        name: back end, from the balancers
        ports: "{{ data.ports.back_end }}/tcp"
        from: "{{ fleet('balancers') | map(attribute='facts.network.ipv4') | list }}"
      - { type: firewall, name: "back end, from elsewhere", ports: "{{ data.ports.back_end }}/tcp", action: drop }
