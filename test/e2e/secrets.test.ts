import { hash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { agentProcess, startFleet } from '../support/fleet.ts';
import { file } from '../support/sites.ts';
import { runProgram, trueupPath } from '../support/trueup-command.ts';

const values = ['first-Zq7vKp2mXw9tLc4R', 'second-Hn3bYd8sJf6gTa1V'];
const secret = "{{ secret('password') }}";

/** The forms in which a value could give itself away. Base64 has three, by where the value starts. */
function formsOf(value: string): string[] {
  const inBase64 = ['', 'x', 'xx'].map((lead) =>
    Buffer.from(lead + value)
      .toString('base64')
      .slice(4, -4),
  );
  const digests = [value, `${value}\n`].flatMap((text) =>
    ['sha256', 'sha1', 'md5'].flatMap((name) => [
      hash(name, text, 'hex').slice(0, 12),
      hash(name, text, 'base64').slice(0, 12),
    ]),
  );
  return [value.slice(-12), value.toUpperCase(), Buffer.from(value).toString('hex'), ...inBase64, ...digests];
}

const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => [entry.name, readFileSync(path.join(entry.parentPath, entry.name), 'latin1')]);

const policy = (...resources: object[]) => ({ target: 'db', resources });
const working = {
  key: policy(
    file('/etc/key', secret),
    {
      type: 'line',
      name: 'password',
      path: '/etc/conf',
      match: '^password=',
      line: `password=${secret}`,
      create: true,
    },
    { type: 'exec', name: 'echo', command: `echo ${secret}`, remember: 'echoed' },
    file('/etc/copy', '{{ store.echoed }}'),
  ),
  open: { target: 'all', resources: [file('/etc/motd', 'hello')] },
};
const failing = {
  validator: policy(file('/etc/checked', `${secret}\n`, { validate: `sh -c 'cat "$0"; cat "$0" >&2; exit 3' %s` })),
  command: policy({ type: 'exec', name: 'fail', command: `echo ${secret} | base64; echo ${secret} >&2; exit 1` }),
  program: policy({ type: 'exec', name: 'missing', command: [secret], env: { KEY: secret } }),
  check: policy({ type: 'check', name: 'fail', command: `echo ${secret}; exit 1`, retries: 0 }),
  template: policy(file('/etc/broken', "{{ facts[secret('password')].absent }}")),
  field: policy(file('/etc/mode', '', { mode: secret })),
  owner: policy(file('/etc/owned', '', { owner: secret })),
  conflict: policy(file('/etc/key', `other ${secret}`)),
};

test('a secret that is rotated, rolled back and made to fail reaches its host and shows nowhere else', async () => {
  const fleet = await startFleet({ serverFlags: ['--log-level', 'debug'] });
  const [db, web] = await Promise.all(
    ['db', 'web'].map(async (name) =>
      agentProcess(path.join(fleet.folder, name), name, await fleet.joinToken(), ['--log-level', 'debug']),
    ),
  );
  for (const agent of [db, web]) agent.start();
  await fleet.untilConnected(['db', 'web']);
  const seen: [where: string, text: string][] = [];
  const keep = async (where: string, result) => seen.push([where, JSON.stringify(await result)]) && result;
  const set = (input: string) =>
    keep(
      'secret set',
      runProgram([trueupPath, 'secret', 'set', 'password'], { input, env: { TRUEUP_CONFIG: fleet.server.adminFile } }),
    );
  const apply = (policies: object) =>
    keep(
      'apply',
      fleet.tryApply({ policies }, 'wait&allow-failures').then(({ body }) => body),
    );
  const readEverything = async () => {
    const { paths } = (await exchange(fleet.config, '/api/v1/openapi.json')).body;
    const parts = { namespace: 'default', host: 'db', key: 'echoed', revision: '2' };
    const subjects = ['file:/etc/key', 'file:/etc/copy', 'exec:echo', 'exec:fail', 'line:password'];
    const reads = [
      ...Object.keys(paths)
        .filter((each) => paths[each].get)
        .map((each) => each.replace(/{(\w+)}/g, (_all, name) => parts[name])),
      ...subjects.map((subject) => `/api/v1/namespaces/default/hosts/db/explain?subject=${subject}`),
    ].map((each) => (each.endsWith('/events') ? `${each}?after=0&follow=false` : each));
    for (const read of [...reads, '/metrics']) {
      const reply = await exchange(fleet.config, read, { headers: { authorization: `Bearer ${fleet.config.token}` } });
      seen.push([read, JSON.stringify(reply.headers) + reply.bytes]);
    }
    seen.push(...filesIn(fleet.server.dataDir));
  };

  await set(`${values[0]}\n`);
  await apply(working);
  expect([db.read('/etc/key'), db.read('/etc/conf')]).toEqual([values[0], `password=${values[0]}\n`]);

  await set(values[1]);
  await keep('plan', fleet.plan({ policies: working }));
  expect((await fleet.api.call('GET /namespaces/default/secrets')).secrets).toMatchObject([
    { version: 2, appliedVersion: 1 },
  ]);
  expect(filesIn(path.dirname(db.root)).join()).not.toContain(values[1]);
  await apply(working);
  expect([db.read('/etc/key'), db.read('/etc/copy')?.trim()]).toEqual([values[1], values[1]]);
  db.write('/etc/key', values[0]);
  await expect.poll(() => db.read('/etc/key')).toBe(values[1]);

  expect((await apply({ ...working, ...failing })).code).toBe('not-converged');
  const failed = async () =>
    (await fleet.show('db')).policies
      .filter(({ status }) => status === 'failed')
      .map(({ policy }) => policy)
      .sort();
  await expect.poll(failed).toEqual(
    Object.keys(failing)
      .filter((name) => name !== 'conflict')
      .sort(),
  );
  expect(await fleet.blocked()).toMatchObject([{ policy: 'conflict' }]);
  await keep('plan', fleet.plan({ policies: { ...working, ...failing } }));
  await readEverything();

  await fleet.api.call('DELETE /namespaces/default/secrets/password');
  expect((await keep('plan', fleet.plan({ policies: working }))).failures).toMatchObject([
    { host: 'db', reason: 'compile' },
  ]);
  await keep('rollback', fleet.rollback({ revision: 1 }));
  expect(db.read('/etc/key')).toBe(values[0]);
  const neighbour = { type: 'line', name: 'port', path: '/etc/conf', line: 'port=1' };
  await apply({ key: policy(file('/etc/key', 'no secret now'), neighbour) });
  expect(db.read('/etc/key')).toBe('no secret now');

  await readEverything();
  await keep('agent status', db.command('status', '--json'));
  seen.push(
    ['server log', fleet.server.log()],
    ['db log', db.log()],
    ['web log', web.log()],
    ...filesIn(path.dirname(web.root)),
  );
  expect(seen.map(([where]) => where)).toContain('trueup.db-wal');
  const forms = values.flatMap(formsOf);
  const leaks = seen.flatMap(([where, text]) =>
    forms
      .filter((form) => text.includes(form))
      .map((form) => `${where}: ${text.substr(Math.max(0, text.indexOf(form) - 150), 200)}`),
  );
  expect(leaks).toEqual([]);
});
