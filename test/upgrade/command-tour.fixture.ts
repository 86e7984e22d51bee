// Runs every command that has `--json` against a small fleet, and notes the fields that each one prints.
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { type Fleet, startFleet } from '../support/fleet.ts';
import { file } from '../support/sites.ts';
import { type Build, runProgram, writeFiles } from '../support/trueup-command.ts';
import { recordProvider } from './record-provider.fixture.ts';

/** Each path in a JSON value, with its type. */
export function fieldsOf(value: unknown, place: string): string[] {
  if (Array.isArray(value)) return [`${place}: list`, ...value.flatMap((item) => fieldsOf(item, `${place}[]`))];
  if (typeof value !== 'object' || value === null) return [`${place}: ${value === null ? 'null' : typeof value}`];
  return [`${place}: map`, ...Object.entries(value).flatMap(([key, inner]) => fieldsOf(inner, `${place}.${key}`))];
}

/** Each metric with its kind, and each label of Trueup's own. */
export function metricsOf(text: string): string[] {
  const kinds = [...text.matchAll(/^# TYPE (.+)/gm)].map(([, metric]) => `metric ${metric}`);
  const labels = [...text.matchAll(/^(trueup_\w+)\{(.*)\}/gm)].flatMap(([, name, pairs]) =>
    pairs.match(/\w+(?==")/g).map((label) => `metric ${name}{${label}}`),
  );
  return [...kinds, ...labels];
}

export const missingFrom = (today: string[], released: string[]): string[] =>
  [...new Set(released)].filter((each) => !today.includes(each));

const siteWith = (motd: string, rest = {}) =>
  JSON.stringify({
    data: { motd: 'default', enabled: 'yes' },
    groups: { web: { hosts: 'web-*', data: { motd } } },
    outputs: { hosts: "{{ fleet('all') | map(attribute='name') | list }}" },
    policies: {
      base: {
        target: 'web',
        resources: [
          file('/motd', '{{ data.motd }}'),
          file('/key', "{{ secret('key') }}"),
          { type: 'exec', name: 'greet', command: `echo ${motd}` },
        ],
      },
      later: { target: 'all', requires: 'false', resources: [file('/later', '')] },
    },
    ...rest,
  });

/** `name` is the command, by which its fields are noted. The rest are its arguments. */
type Run = (name: string, ...args: string[]) => Promise<ReturnType<typeof JSON.parse>>;

async function withoutServer(run: Run): Promise<void> {
  await run('trueup init', 'first');
  await run('trueup import ansible', 'inventory.ini', '--out', 'imported');
  await run('trueup validate', 'one.json');
  await run('trueup validate (refused)', 'wrong.json');
  const local = ['one.json', '--root', 'local', '--name', 'web-1', '--secret', 'key=inventory.ini'];
  // The blocked policy fails here.
  await run('trueup local (refused)', ...local, '--check');
  await run('trueup local (refused)', ...local);
  await run('trueup-agent provider-test', './record.cjs', '--spec', '{"value":"a"}', '--changed', '{"value":"b"}');
}

async function access(run: Run, fleet: Fleet): Promise<void> {
  await run('trueup login', fleet.server.adminFile);
  await run('trueup dashboard');
  await run('trueup secret set', 'key');
  await run('trueup secret set', 'spare');
  await run('trueup secret list');
  await run('trueup secret delete', 'spare');
  await run('trueup namespace create', 'shop', '--label', 'team=shop');
  const { grants } = await run('trueup namespace grant', 'shop', '--hosts', 'shop-*');
  await run('trueup namespace list');
  await run('trueup namespace revoke', 'shop', grants[0].id);
  await run('trueup token create', 'ci', '--role', 'operator', '--namespace', 'shop', '--ttl', '1d');
  await run('trueup token list');
  await run('trueup token revoke', 'ci');
  const { id } = await run('trueup join-token create', '--label', 'team=shop', '--name', 'shop-*', '--uses', '2');
  await run('trueup join-token list');
  await run('trueup join-token revoke', id);
  // It is deleted before there is anything to deliver.
  await run('trueup webhook create', 'pager', `${fleet.config.url}/nowhere`, '--topic', 'failure');
  await run('trueup webhook list');
  await run('trueup webhook delete', 'pager');
}

async function changes(run: Run): Promise<void> {
  await run('trueup plan (refused)', 'wrong.json');
  const { id } = await run('trueup plan', 'one.json');
  await run('trueup apply', '--plan', id, '--yes', '--wait');
  await run('trueup apply', 'two.json', '--yes', '--wait', '--message', 'Greet otherwise');
  await run('trueup rollback', '--yes', '--wait');
  await run('trueup apply', 'staged.json', '--yes');
  await run('trueup rollout pause');
  await run('trueup rollout resume');
  await run('trueup rollout abort');
  await run('trueup apply', 'two.json', '--yes', '--wait');
  await run('trueup rollout status');
  for (const name of ['history', 'blocked', 'output']) await run(`trueup ${name}`);
  for (const subject of ['motd', 'file:/motd']) await run('trueup explain', 'web-1', subject);
}

async function hosts(run: Run, fleet: Fleet): Promise<void> {
  const host = fleet.host('web-1');
  const where = ['--root', host.root, '--state-dir', host.stateDir];
  await run('trueup store set', 'web-1', 'colour', 'blue');
  await run('trueup store get', 'web-1', 'colour');
  await run('trueup store list', 'web-1');
  await run('trueup store delete', 'web-1', 'colour');
  await run('trueup hosts label', 'web-1', 'zone=east');
  await run('trueup hosts retry', 'web-1');
  host.remove('motd');
  await expect.poll(() => fleet.operations('cause=drift')).toHaveLength(1);

  await run('trueup hosts pause', 'web-1', '--reason', 'audit', '--resource', 'file:/key');
  await run('trueup-agent pause', '--for', '1h', '--reason', 'incident', '--resource', 'file:/motd', ...where);
  host.write('motd', 'by hand');
  await expect.poll(() => fleet.api.call('GET /drift')).toMatchObject({ drift: [{ resource: 'file:/motd' }] });
  await expect.poll(() => fleet.show('web-1')).toSatisfy((now) => now.appliedVersion === now.catalogVersion);
  for (const name of ['status', 'drift', 'hosts list', 'events', 'audit']) await run(`trueup ${name}`);
  await run('trueup hosts show', 'web-1');
  for (const name of ['status', 'check', 'resume']) await run(`trueup-agent ${name}`, ...where);
  await run('trueup hosts resume', 'web-1');
}

async function operating(run: Run, fleet: Fleet): Promise<void> {
  await run('trueup backup', 'saved.gz');
  await run('trueup restore', 'saved.gz', '--data-dir', 'restored');
  await run('trueup prune');
  await run('trueup hosts resync', '--all');
  // With the host away, every step of the rotation lists it as behind.
  await fleet.host('web-1').stop();
  await expect.poll(fleet.status).toMatchObject([{ connected: false }]);
  await run('trueup hosts rekey', 'web-1');
  for (const step of ['publish', 'status', 'undo', 'publish']) await run(`trueup ca ${step}`);
  for (const step of ['switch', 'retire']) await run(`trueup ca ${step}`, '--force');
  await run('trueup hosts remove', 'web-1');
}

/** Routes that the OpenAPI document leaves out, and that people and scripts use. */
const plainRoutes = ['/', '/healthz', '/readyz', '/metrics', '/agent/v1/trust', '/agent/v1/bootstrap/install.sh'];

/** `client` is the build of the two commands and of the agent. */
export async function tour({ server, client }: { server: Build; client: Build }) {
  const fleet = await startFleet({ build: server });
  await fleet.join('web-1', {}, client);
  const cwd = fleet.folder;
  writeFiles(cwd, {
    'one.json': siteWith('one'),
    'two.json': siteWith('two'),
    'staged.json': siteWith('three', { rollout: { soak: '1h' } }),
    'wrong.json': '{ "polices": {} }',
    'inventory.ini': '[web]\nweb-1 port=80\n',
    'records/.keep': '',
    'logs/.keep': '',
  });
  writeFileSync(path.join(cwd, 'record.cjs'), recordProvider(client, cwd), { mode: 0o755 });

  const commands = new Set<string>();
  const offered: string[] = [];
  const run: Run = async (name, ...args) => {
    const command = name.replace(' (refused)', '');
    const [program, ...words] = command.split(' ');
    // A restore makes a server's store and speaks to no server, so it takes the server's release.
    const { trueup, agent } = command === 'trueup restore' ? server : client;
    const line = [program === 'trueup' ? trueup : agent, ...words, ...args, '--json'];
    const { code, stdout, stderr } = await runProgram(line, { cwd, env: { HOME: cwd }, input: 'a secret' });
    expect(code, `${line.join(' ')}\n${stdout}${stderr}`).toBe(command === name ? 0 : 1);
    const result = JSON.parse(stdout);
    commands.add(command);
    offered.push(...fieldsOf(result, `${name} `));
    return result;
  };

  await withoutServer(run);
  await access(run, fleet);
  await changes(run);
  await hosts(run, fleet);
  for (const route of plainRoutes) {
    const { status, headers, body } = await exchange(fleet.config, route);
    offered.push(`GET ${route}: ${status} ${headers['content-type']?.split(';')[0]}`);
    if (route === '/metrics') offered.push(...metricsOf(body));
  }
  offered.push(...fieldsOf(JSON.parse(readFileSync(fleet.server.adminFile, 'utf8')), 'admin.json'));
  await operating(run, fleet);
  return { commands: [...commands], offered };
}
