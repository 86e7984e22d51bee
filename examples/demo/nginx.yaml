# An nginx with one virtual host. Two small scripts stand in for "nginx -t" and "systemctl reload nginx", so that the
# site needs nothing but /bin/sh. Commands run in the host's root folder, which is why their paths are relative.

modules:
  nginx:
    params:
      site: { type: string }
    resources:
      - type: file
        for_each: [check-nginx, reload-nginx]
        name: /usr/local/sbin/{{ item }}
        source: "{{ item }}"
        mode: "0755"
        tag: nginx-tools

      - { type: directory, name: /etc/nginx/sites-available, mode: "0755" }
      - { type: directory, name: /etc/nginx/sites-enabled, mode: "0755", purge: true }

      - type: file
        name: /etc/nginx/nginx.conf
        template: nginx.conf.j2
        mode: "0644"
        validate: sh usr/local/sbin/check-nginx %s
        after: nginx-tools
        notify: exec:reload-nginx

      - type: file
        name: /etc/nginx/sites-available/{{ params.site }}.conf
        template: "{{ params.site }}.conf.j2"
        mode: "0644"
        validate: sh usr/local/sbin/check-nginx %s
        after: nginx-tools
        notify: exec:reload-nginx

      - type: symlink
        name: /etc/nginx/sites-enabled/{{ params.site }}.conf
        target: ../sites-available/{{ params.site }}.conf
        notify: exec:reload-nginx

      - type: exec
        name: reload-nginx
        command: sh usr/local/sbin/reload-nginx
        on_notify: true

      - type: check
        name: nginx-config-is-sound
        command: sh usr/local/sbin/check-nginx etc/nginx/nginx.conf
        after: exec:reload-nginx
