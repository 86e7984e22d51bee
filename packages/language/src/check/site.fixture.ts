import { formatSiteProblem, sourceFiles } from '../site/site-files.ts';
import { validateSite } from './validate-site.ts';

/** One YAML file, or several files by path. */
export type Written = string | Uint8Array | Record<string, string | Uint8Array>;

export function filesOf(written: Written) {
  const byPath = typeof written === 'string' || written instanceof Uint8Array ? { 'site.yaml': written } : written;
  return sourceFiles(
    new Map(Object.entries(byPath).map(([path, text]) => [path, { bytes: Buffer.from(text), executable: false }])),
  );
}

export function siteOf(written: Written) {
  const result = validateSite(filesOf(written));
  if ('errors' in result) throw new Error(result.errors.map(formatSiteProblem).join('\n'));
  return result.site;
}

export function errorsOf(written: Written) {
  const result = validateSite(filesOf(written));
  return 'errors' in result ? result.errors.map(formatSiteProblem) : [];
}

export function warningsOf(written: Written) {
  return validateSite(filesOf(written)).warnings.map(formatSiteProblem);
}

/** A site with one policy, whose first resource is on line 5. */
export function withResources(...resources: string[]) {
  return `policies:\n  app:\n    target: all\n    resources:\n${resources.map((each) => `      - ${each}\n`).join('')}`;
}

/** What a site means, without where it was written. */
export function meaningOf(value: unknown): string {
  return JSON.stringify(value, (key, inner) => {
    if (key === 'place' || key === 'types' || key === 'bytes') return undefined;
    return inner instanceof Map ? [...inner] : inner;
  });
}

export const webTier = `data:
  domain: example.test
  country: "NO"
  version: 2.10
  app: { port: 8080, workers: 2 }

groups:
  web:
    labels: { role: web }
    hosts: ["web-[01:20]"]
    data: { app: { workers: 8 } }
  db:
    labels: { role: db }
  backend:
    groups: [web, db]

hosts:
  web-01:
    data: { app: { port: 8081 } }

modules:
  vhost:
    params:
      port: { type: integer, default: 80 }
      server_name: string
    resources:
      - type: file
        name: "/etc/nginx/sites/{{ params.server_name }}"
        content: |
          listen {{ params.port }};
          server_name {{ params.server_name }};

policies:
  database:
    target: db
    resources:
      - { type: directory, name: /var/lib/db, mode: 700, owner: 999 }
  app:
    target: { any: [web], except: [web-20] }
    when: facts.os.family == "debian"
    requires:
      - facts.memory.total >= 1073741824
    waits_for: { policy: database, hosts: db }
    enforce: yes
    on_remove: revert
    confirm_within: 2m
    vars: { fqdn: "{{ host.name }}.{{ data.domain }}" }
    resources:
      - type: file
        name: /etc/motd
        content: "Grüße from {{ fqdn }}\\n"
        mode: 0644
        notify: exec:reload
      - { type: module, name: shop, use: vhost, params: { server_name: shop }, notify: exec:reload }
      - { type: exec, name: reload, command: [nginx, -s, reload], on_notify: true }
      - type: directory
        for_each: "{{ ['deploy', 'backup'] }}"
        name: "/home/{{ item }}"
      - { type: check, name: app-answers, http: "http://127.0.0.1:{{ data.app.port }}/", after: exec:reload }

rollout: { canary: 1, batch: 25%, max_failed: 0, soak: 30s, step_timeout: 10m, on_failure: rollback }

outputs:
  web_addresses:
    value: "{{ fleet('web') | map(attribute='facts.network.ipv4') | list }}"
    waits_for: { policy: app, hosts: web }
  domain: "{{ data.domain }}"
`;
