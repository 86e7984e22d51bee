import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { trueupIn, writeFiles } from '../support/trueup-command.ts';

test("an imported inventory gives a host its values, says what it left out, and isn't overwritten", async () => {
  const cwd = temporaryFolder();
  const trueup = trueupIn({ cwd });
  writeFiles(cwd, {
    'ansible/hosts': '[web]\nweb-[01:03] port=81\n[web:vars]\nport=80\n',
    'ansible/group_vars/web.yml': 'domain: example.test\npassword: !vault abc\n',
    'site/app.yaml': `policies:
  app:
    target: web
    resources: [{ type: file, name: /url, content: "{{ data.domain }}:{{ data.port }}" }]`,
  });
  const importing = ['import', 'ansible', 'ansible/hosts', '--out', 'site'];

  expect(await trueup.run(...importing)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Wrote site/inventory.yaml: 3 hosts in 1 group.'),
    stderr: expect.stringContaining('ansible/group_vars/web.yml:2  The variable "password" is a vault value'),
  });
  await trueup.text('local', 'site', '--name', 'web-02', '--root', 'root', '--state-dir', 'state');
  expect(readFileSync(path.join(cwd, 'root/url'), 'utf8')).toBe('example.test:81');
  expect(await trueup.run(...importing)).toMatchObject({ code: 1, stderr: expect.stringContaining('already exists') });
});
