// What becomes of a revert that a hold has put off, while other policies come and go.
import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { file, policy, reverting } from '../support/sites.ts';

const blocked = { requires: ['host.labels.ready is defined'] };
const key = file('/key', 'key');
const reload = { type: 'exec', name: 'reload', command: 'echo reloaded >> log', on_notify: true };

/** A paused host that has yet to revert these resources. */
async function owingRevertOf(resources: object[]) {
  const fleet = await startFleet({ hosts: { a: { tier: 'web' } } });
  const host = fleet.host('a');
  host.write('/hosts', '');
  host.write('/etc/passwd', `deploy:x:${process.getuid?.()}:${process.getgid?.()}::/home/deploy:/bin/sh\n`);
  host.write('/home/deploy/.profile', '');
  const issued = async () => (await fleet.trueup.json('hosts', 'show', 'a')).catalogVersion;
  const held = async () => JSON.parse((await host.command('status', '--json')).stdout).catalogVersion;

  /** Does the work, and resolves with its result once the server has made a catalog of it. */
  const issuing = async (work) => {
    const before = await issued();
    const result = await work();
    await expect.poll(issued).toBeGreaterThan(before);
    return result;
  };
  const delivering = async (work) => {
    const result = await issuing(work);
    await expect.poll(async () => (await held()) === (await issued())).toBe(true);
    return result;
  };
  const applying = (policies) => () =>
    fleet.apply({ policies: { motd: policy([file('/motd', '')]), ...policies } }, '');
  const apply = (policies = {}) => delivering(applying(policies));
  const hosts = (verb: string, ...rest: string[]) => delivering(() => fleet.trueup.text('hosts', verb, 'a', ...rest));
  /** The host has done all that its newest catalog asks. */
  const converges = () =>
    expect
      .poll(async () => {
        const { catalogVersion, appliedVersion, state } = await fleet.trueup.json('hosts', 'show', 'a');
        return catalogVersion === appliedVersion && state;
      })
      .toBe('converged');

  await apply({ db: reverting(resources) });
  await converges();
  await hosts('pause', '--for', '1h', '--reason', 'incident');
  await apply();
  return { fleet, host, issuing, applying, apply, hosts, converges };
}

test.each([
  ['keep', 'key'],
  ['revert', undefined],
])('it goes by the `%s` of a blocked policy that wanted its resource since', async (on_remove, left) => {
  const { host, apply, hosts, converges } = await owingRevertOf([key]);
  await apply({ other: policy([key], { on_remove, ...blocked }), marker: policy([file('/marker', 'here')]) });
  await hosts('resume');
  await expect.poll(() => host.read('/marker')).toBe('here');
  expect(host.read('/key')).toBe('key');

  const { plan } = await apply();
  await converges();

  expect(plan.hosts[0].changes.some(({ resource }) => resource === 'file:/key')).toBe(left === undefined);
  expect(host.read('/key')).toBe(left);
});

const sshKey = (end: string) =>
  `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE${end}`;

test.each([
  { type: 'line', place: { path: '/hosts' }, field: 'line', texts: ['old', 'new'], edited: '/hosts' },
  {
    type: 'authorized_key',
    place: { user: 'deploy' },
    field: 'key',
    texts: [sshKey('B'), sshKey('C')],
    edited: '/home/deploy/.ssh/authorized_keys',
  },
])('it is done when a policy unblocks with another $type of its label', async (example) => {
  const { type, place, field, texts, edited } = example;
  const [old, next] = texts.map((text) => ({ type, name: 'entry', ...place, [field]: text }));
  const { host, apply, hosts, converges } = await owingRevertOf([old]);
  await apply({ other: reverting([next], blocked) });
  await hosts('resume');
  await hosts('label', 'ready=yes');
  await converges();

  expect(texts.filter((text) => host.read(edited)?.includes(text))).toEqual([texts[1]]);
});

test('it is done though a policy that never wanted its resource failed to compile for a while', async () => {
  const { host, apply, hosts, converges } = await owingRevertOf([key]);
  await apply({
    other: policy([{ ...key, when: "host.labels.tier == 'db'" }, file('/tier', '{{ host.labels.tier }}')]),
  });
  await hosts('label', 'tier-');
  await hosts('label', 'tier=web');
  await hosts('resume');
  await converges();

  expect([host.read('/tier'), host.read('/key')]).toEqual(['web', undefined]);
});

test('it stays called off through the rollback of a later revision that took its resource up', async () => {
  const { fleet, host, issuing, applying, apply, hosts, converges } = await owingRevertOf([key]);
  await apply({ other: policy([key], blocked) });
  await hosts('resume');
  await host.stop();
  await expect.poll(async () => (await fleet.states()).a).toMatch(/offline/);
  await issuing(applying({}));
  await issuing(applying({ again: policy([key]) }));
  await issuing(() => fleet.rollback(undefined, ''));
  host.start();
  await converges();

  expect(host.read('/key')).toBe('key');
});

test.each([
  ['revert', 2],
  ['keep', 1],
])('a target that left with it waits too, and goes by the `%s` of the blocked policy', async (on_remove, runs) => {
  const both = [{ ...key, notify: 'exec:reload' }, reload];
  const { host, apply, hosts, converges } = await owingRevertOf(both);
  await apply({ other: policy(both, { on_remove, ...blocked }), marker: policy([file('/marker', 'here')]) });
  await hosts('resume');
  await expect.poll(() => host.read('/marker')).toBe('here');

  const { plan } = await apply();
  await converges();

  expect(plan.hosts[0].changes.some(({ resource }) => resource === 'exec:reload')).toBe(runs === 2);
  expect(host.linesOf('/log')).toHaveLength(runs);
});
