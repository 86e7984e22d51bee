// The agent's real link and engine against a real server. Only the boot id and the power to reboot are stand-ins.
import { mkdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { openEngine } from '@trueup/agent/engine/engine';
import { onRealMachine } from '@trueup/agent/engine/real-machine';
import { enrolOnce } from '@trueup/agent/identity/enrol';
import { identityFile } from '@trueup/agent/identity/identity-file';
import { claimStateFolder } from '@trueup/agent/journal/state-folder';
import { Link } from '@trueup/agent/link/link';
import { downloadInto } from '@trueup/agent/transport/blob-download';
import { dialWebSocket } from '@trueup/agent/transport/web-socket';
import { PathWatcher } from '@trueup/agent/watchers/path-watcher';
import { systemClock as clock } from '@trueup/shared/clock';
import { silentLog as log } from '@trueup/shared/log';
import { expect, onTestFinished, test } from 'vitest';
import type { Operator } from '../support/operator.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { writeFiles } from '../support/trueup-command.ts';

/** A boot copies `/grub` to `/running`. A machine that is asked to reboot stays down until the test boots it. */
async function joinMachine(server: Operator, name: string) {
  const [root, stateDir] = ['root', 'state'].map((each) => path.join(temporaryFolder(), each));
  mkdirSync(stateDir, { mode: 0o700 });
  writeFiles(root, { grub: 'one' });
  const [store, token] = [identityFile(stateDir), await server.joinToken()];
  await enrolOnce({ token, name, store, clock, signal: new AbortController().signal });
  const machine = { name, booted: [] as string[], isDown: false, boot, stop: async () => {} };
  const power = {
    isBusy: async () => false,
    reboot: async () => void machine.stop().then(() => Object.assign(machine, { isDown: true })),
  };
  const noFacts = {};
  const facts = { facts: () => noFacts, packages: () => undefined, onChange: () => () => {} };

  async function boot() {
    const running = readFileSync(path.join(root, 'grub'), 'utf8');
    writeFiles(root, { running });
    machine.booted.push(running);
    const identity = await enrolOnce({ token, name, store, clock, signal: new AbortController().signal });
    const onStop = claimStateFolder(stateDir);
    const real = onRealMachine({ root, stateDir, log });
    const enforcer = await openEngine({
      ...real,
      providers: real.providers.map((each) => (each.type === 'reboot' ? { ...each, needsRealMachine: false } : each)),
      machine: { ...real.machine, boot: `boot${machine.booted.length}`, power },
      watcher: new PathWatcher(root),
      onStop,
    });
    const download = downloadInto(real.machine.blobs);
    const link = new Link({ identity, store, enforcer, facts, dial: dialWebSocket, download, clock, log });
    let stopped: Promise<void> | undefined;
    machine.stop = () => (stopped ??= link.stop().then(() => enforcer.stop()));
    machine.isDown = false;
    link.start();
  }
  onTestFinished(() => machine.stop());
  await boot();
  return machine;
}

const siteWith = (content: string, rollout?: object) => ({
  rollout,
  policies: {
    os: {
      target: 'all',
      resources: [
        file('/grub', content, { notify: 'reboot:now' }),
        { type: 'reboot', name: 'now', on_notify: true },
        { type: 'check', name: 'sound', command: '! grep -q bad running', retries: 0 },
      ],
    },
  },
});

test('hosts reboot in turn in a rollout, across a restart, and a canary that boots badly is booted back', async () => {
  const server = await startServerInProcess();
  const machines = [await joinMachine(server, 'a'), await joinMachine(server, 'b')];
  const [a, b] = machines;
  const onlyDown = ({ name }) =>
    expect.poll(() => machines.flatMap((each) => (each.isDown ? each.name : []))).toEqual([name]);
  const rolloutIs = (state: string) => expect.poll(async () => (await server.rollout()).state).toBe(state);
  await expect.poll(server.states).toEqual({ a: 'converged', b: 'converged' });
  await server.apply(siteWith('one'));
  const rollout = { canary: 1, batch: 1, soak: '0s', on_failure: 'rollback' };

  await server.apply(siteWith('two', rollout), '');
  await onlyDown(a);
  await server.stop();
  await server.start();
  await a.boot();
  await onlyDown(b);
  await b.boot();
  await rolloutIs('completed');

  await server.apply(siteWith('bad', rollout), '');
  for (const _ of ['into the change', 'out of it']) {
    await onlyDown(a);
    await a.boot();
  }
  await rolloutIs('rolled-back');
  await expect.poll(server.states).toEqual({ a: 'converged', b: 'converged' });
  expect([a.booted.join(' '), b.booted.join(' ')]).toEqual(['one two bad two', 'one two']);
  await expect.poll(async () => (await server.status()).flatMap(({ reboot }) => reboot ?? [])).toEqual([]);
});
