import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { siteOf } from '@trueup/language/check/site.fixture';
import { Inventory } from '@trueup/language/inventory/inventory';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { importAnsible } from './import-ansible.ts';

/** Writes the files below a new folder, and gives the path of `source` in it. Scripts are made executable. */
export function inventoryAt(source: string, files: Record<string, string | Uint8Array>) {
  const folder = path.join(temporaryFolder(), 'inventory');
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), content, { mode: String(content).startsWith('#!') ? 0o755 : 0o644 });
  }
  return path.join(folder, source);
}

/** Each host's groups and data, as the imported site gives them. */
export function importedHosts(location: string) {
  const inventory = new Inventory(siteOf(importAnsible(location).text));
  const hosts = [...inventory.declaredNames()].map((name) => inventory.resolve({ name, labels: {} }));
  return Object.fromEntries(hosts.map(({ name, groups, data, conflicts }) => [name, { groups, data, conflicts }]));
}

export const iniInventory = `# Hosts before any section have no group.
bastion.example.test:2222 ansible_user=admin
web01 early=1

[web]
web[01:03] http_port=8080 tags="['a', 'b']" motd="Hello, # world" # a comment
db-[a:c]:5309 zone='eu west' path=C:\\\\data quoted="'007'"

[db]
db-[a:b] version=1.10 enabled=True shown=true empty= address=10.0.0.1
node[:4:2]-[08:10]

; Sections may come in any order.
[backend:vars]
ntp = ntp.example.test
limits = {'files': 1024, 'procs': (1, 2)}
level = backend

[backend:children]
web  # a comment
db

[web:vars]
level=web
limits={'files': 4096}
ansible_group_priority=5

[db:vars]
level=db

[empty]

[all:vars]
level=all
domain=example.test
`;
