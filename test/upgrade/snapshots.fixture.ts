// What the machines hold and what the API shows, in forms that can be compared across an upgrade.
import { createHash } from 'node:crypto';
import { lstatSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import type { Fleet } from '../support/fleet.ts';
import type { Operator } from '../support/operator.ts';

/** Every path under a root. A file that was written again with the same content still differs here. */
export function filesUnder(root: string) {
  const describe = (file: string) => {
    const stats = lstatSync(file);
    const { ino, mode, uid, gid, mtimeMs, ctimeMs } = stats;
    const content = stats.isFile() ? createHash('sha256').update(readFileSync(file)).digest('hex') : undefined;
    return { ino, mode, uid, gid, mtimeMs, ctimeMs, content };
  };
  const names = readdirSync(root, { recursive: true, encoding: 'utf8' });
  return Object.fromEntries(names.map((name) => [name, describe(path.join(root, name))]));
}

/** Gives every agent the chance to do whatever it would: each checks all that it holds, and its reports arrive. */
export async function checkEverything(fleet: Fleet, hosts = fleet.hosts()): Promise<void> {
  // Its exit status is 1 on a host with a failure, which some have on purpose.
  const checks = await Promise.all(hosts.map((host) => host.command('check', '--json')));
  const done = checks.flatMap(({ stdout }) => JSON.parse(stdout).operations.map(({ id }) => id));
  await expect.poll(async () => (await fleet.operations()).map(({ id }) => id)).toEqual(expect.arrayContaining(done));
}

/** Does `restart`, and waits until each of the hosts has reported over a new connection. */
export async function reconnecting(fleet: Fleet, names: string[], restart: () => Promise<unknown>): Promise<void> {
  const before = await Promise.all(names.map(fleet.show));
  await restart();
  for (const { name, epoch } of before) {
    await expect.poll(() => fleet.show(name)).toSatisfy((now) => now.connected && now.epoch > epoch && now.seq > 0);
  }
}

/** All that shows whether a host was changed. */
export async function changesTo(fleet: Fleet) {
  return {
    files: Object.fromEntries(fleet.hosts().map(({ name, root }) => [name, filesUnder(root)])),
    operations: (await fleet.operations()).map(({ host, resource, outcome, id }) => [host, resource, outcome, id]),
  };
}

export async function catalogVersions(fleet: Fleet) {
  return Object.fromEntries((await fleet.status()).map(({ name, catalogVersion }) => [name, catalogVersion]));
}

/** The requests that read all that a server has stored. They follow from its own OpenAPI document, so no route is missed. */
export async function readsOf(fleet: Fleet, planOfShop: string): Promise<string[]> {
  const { paths } = (await exchange(fleet.config, '/api/v1/openapi.json')).body;
  const { namespaces } = await fleet.api.call('GET /namespaces');
  const values = {
    namespace: namespaces.map(({ name }) => name),
    host: fleet.hosts().map(({ name }) => name),
    revision: [1, 2],
    key: ['id', 'colour'],
    plan: [planOfShop],
  };
  const fill = (route: string): string[] => {
    const [placeholder, name] = route.match(/{(\w+)}/) ?? [];
    return placeholder ? values[name].flatMap((value) => fill(route.replace(placeholder, value))) : [route];
  };
  const reads: string[] = [];
  for (const [route, { get }] of Object.entries(paths)) {
    if (!get?.responses[200].content['application/json']) continue;
    const query = get.parameters.some(({ name }) => name === 'limit') ? '?limit=10000' : '';
    const lines = fill(route.replace('/api/v1', '')).map((each) => `GET ${each}${query}`);
    const replies = await Promise.all(lines.map((line) => fleet.api.send(line)));
    const answered = lines.filter((_line, index) => replies[index].status === 200);
    expect(answered, `The fleet has nothing to show at ${route}`).not.toEqual([]);
    reads.push(...answered);
  }
  return reads;
}

/** Fields that follow the connection, the clock or the running version, and so are not stored state. */
const passing = [
  /^GET \/hosts\S* (hosts\.\d+\.)?(since|epoch|seq|agentVersion)$/,
  /^GET \S+\/progress unconverged\.\d+\.since$/,
  /^GET \/summary lastEvent$/,
  /^GET \/whoami serverVersion$/,
  /^GET \/drift\/history buckets\.\d+\.from$/,
  /^GET \/webhooks webhooks\.\d+\.deliveredAt$/,
];

function leavesOf(value: unknown, place: string[] = []): [string, unknown][] {
  if (typeof value !== 'object' || value === null) return [[place.join('.'), value]];
  const inner = Object.entries(value).flatMap(([key, each]) => leavesOf(each, [...place, key]));
  return Array.isArray(value) ? [[[...place, 'length'].join('.'), value.length], ...inner] : inner;
}

/** The event log, the audit and the tokens can grow by themselves, so their entries are found by id. */
function byId(reply) {
  const log = reply.events ?? reply.tokens ?? (reply.entries?.[0]?.address && reply.entries);
  return log ? Object.fromEntries(log.map((entry) => [entry.id, entry])) : reply;
}

/** Each field of each reply, as "REQUEST PATH" with its value. */
export async function storedFields({ api }: Operator, reads: string[]): Promise<Map<string, unknown>> {
  const replies = await Promise.all(reads.map((line) => api.call(line)));
  const fields = replies.flatMap((reply, index) =>
    leavesOf(byId(reply)).map(([place, value]) => [`${reads[index]} ${place}`, value] as const),
  );
  return new Map(fields.filter(([name]) => !passing.some((pattern) => pattern.test(name))));
}

/** Fields that are gone or have another value. New ones are welcome. */
export function lostFields(before: Map<string, unknown>, after: Map<string, unknown>): string[] {
  return [...before]
    .filter(([name, value]) => after.get(name) !== value)
    .map(([name, value]) => `${name}: ${JSON.stringify(value)} -> ${JSON.stringify(after.get(name))}`);
}
