import { systemClock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { silentLog } from '@trueup/shared/log';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../../../../test/support/requirements.ts';
import type { RunCommand } from '../host/process/command.ts';
import { createRunCommand } from '../host/run-command.ts';
import { parseAptLists, parseAptPolicy } from '../host/updates/apt-updates.ts';
import { aptRoot, aptRootNeeds } from '../providers/upgrades/apt-root.fixture.ts';
import { readPendingUpdates, reportOn } from './updates.ts';
import { WatchedUpdates } from './watched-updates.ts';

test("apt's tables tell security updates from others, and from versions that are out of reach", () => {
  const lists = parseAptLists(`Package files:
 100 /var/lib/dpkg/status
     release a=now
 500 http://mirror/ubuntu noble-security/main amd64 Packages
     release v=24.04,o=Ubuntu,a=noble-security,n=noble,l=Ubuntu,c=main,b=amd64
 500 http://mirror/ubuntu noble-updates/main amd64 Packages
     release v=24.04,o=Ubuntu,a=noble-updates,n=noble,l=Ubuntu,c=main,b=amd64
`);
  const row = (version: string, pocket: string, more = '') =>
    `     ${version} 500${more}\n        500 http://mirror/ubuntu noble-${pocket}/main amd64 Packages\n`;
  const entry = (name: string, candidate: string, above: string, below = '') =>
    `${name}:\n  Installed: 2\n  Candidate: ${candidate}\n  Version table:\n${above} *** 2 100\n        100 /var/lib/dpkg/status\n${below}`;
  const text = [
    entry('fixed:i386', '4', row('4', 'updates', ' (phased 10%)') + row('3', 'security')),
    entry('fixed-before', '3', row('3', 'updates'), row('1', 'security')),
    entry('pinned-below-fix', '3', row('4', 'security') + row('3', 'updates')),
    entry('pinned-back', '1', '', row('1', 'security')),
    entry('banned', '(none)', row('3', 'security')),
  ];

  expect(parseAptPolicy(text.join(''), lists).map(({ name, security }) => `${name} ${security}`)).toEqual([
    'fixed:i386 true',
    'fixed-before false',
    'pinned-below-fix false',
  ]);
});

test('all updates are counted, and the first are listed, with security ahead', () => {
  const updates = Array.from({ length: 500 }, (_, at) => ({
    name: `p${at}`,
    installed: '1',
    candidate: '2',
    security: at === 499,
  }));

  const { count, security, packages } = reportOn({ updates, knowsSecurity: true });

  expect([count, security, packages.length, packages[0].name]).toEqual([500, 1, limits.reportedUpdates, 'p499']);
  expect(reportOn({ updates, knowsSecurity: false }).security).toBeUndefined();
});

describeWith(aptRootNeeds, 'a root with apt', () => {
  test('is asked again only when its lists or its packages change', async () => {
    const { root, shell } = aptRoot([{ name: 'app' }], { 'test-security': [{ name: 'app', version: '2.0' }] });
    let commands = 0;
    const run: RunCommand = (command) => {
      commands++;
      return createRunCommand({ root })(command);
    };
    const updates = new WatchedUpdates({ root, run, clock: systemClock, log: silentLog, onChange: () => {} });
    onTestFinished(() => updates.stop());
    const report = () => expect.poll(() => updates.report());

    updates.start();
    await report().toEqual({ updatesReason: 'apt has no package lists.', rebootRequired: false });

    shell('apt-get update');
    const packages = [{ name: 'app', installed: '1.0', candidate: '2.0', security: true }];
    await report().toEqual({ count: 1, security: 1, packages, listsDate: expect.any(Number), rebootRequired: false });

    const before = commands;
    shell('mkdir run; touch run/reboot-required');
    await report().toMatchObject({ count: 1, rebootRequired: true });
    expect(commands).toBe(before);

    shell('apt-get --yes upgrade');
    await report().toMatchObject({ count: 0, security: 0, packages: [] });
  });

  test('whose security list is stale or missing does not pass for patched', async () => {
    const host = aptRoot([{ name: 'app' }], { 'test-security': [{ name: 'app' }], vendor: [{ name: 'other' }] });
    const read = () => readPendingUpdates(host, { format: 'dpkg', file: '', stamp: '' });

    host.shell('apt-get update; touch -d @1000 var/lib/apt/lists/*security*');
    expect(await read()).toMatchObject({ security: 0, listsDate: 1_000_000 });

    host.shell('rm var/lib/apt/lists/*security*');
    expect(await read()).toEqual(expect.objectContaining({ count: 0, updatesReason: expect.any(String) }));
    expect(await read()).not.toHaveProperty('security');
  });
});
