import { systemClock } from '@trueup/shared/clock';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { openIdlePlane } from '../control-plane.fixture.ts';
import { newHost } from '../model/host.ts';
import { newParticipant, withoutSteps } from '../model/rollout.ts';
import { sqliteBackend } from '../store/backends/sqlite.ts';
import { beginChange } from './record-change.ts';
import { revisionCourse } from './revision-course.ts';
import { Proofs } from './steps/proof.ts';
import { takeTurn } from './take-turn.ts';

const nineToFive = { days: [0, 1, 2, 3, 4, 5, 6], from: 9 * 60, to: 17 * 60, timezone: 'UTC' };

test.each([
  ['16:59:59', [['a', 1]]],
  ['17:00:00', []],
])('a step that was decided in the window starts only if it is written in it too: %s', async (time, targets) => {
  const clock = { ...systemClock, now: () => Date.parse(`2030-01-01T${time}Z`) };
  const { plane } = await openIdlePlane(sqliteBackend(new Sqlite(':memory:')), clock);
  const settings = { ...withoutSteps, windows: [nineToFive] };
  const participants = [newParticipant('a', 0, [{ policy: 'app', kind: 'update', state: 'waiting' }])];

  await plane.store.write(async (tx) => {
    const host = newHost({ name: 'a', labels: {}, enrolment: 'a', keySerial: 1, publicKey: '' }, 0);
    await tx.hosts.edit([], (hosts) => hosts.add({ ...host, server: 'this' }));
    await tx.revisions.add({ namespace: 'default', number: 1, summary: {} });
    const change = { kind: 'apply', revision: 1, author: 'ann', message: '', settings };
    const rollout = await beginChange(tx, await tx.namespaces.get('default'), change);
    await tx.rollouts.save(rollout);
    const turn = { tx, rollout, participants, proofs: new Proofs(participants, settings) };
    const choice = { available: new Set(['a']), awaiting: new Set() };
    await takeTurn(revisionCourse(plane), turn, { action: 'step', hosts: ['a'], isCanary: false }, choice);
  });

  expect(await plane.store.namespaces.targets('default')).toEqual(targets);
});
