import { expect, test } from 'vitest';
import { absenceOf } from '../model/absence.ts';
import { isInReboot } from './ephemeral.ts';
import { Uptime } from './uptime.ts';

const hour = 3_600_000;

test('a host stays while it reboots, and for as long as it has a turn that it has used', () => {
  const overdue = { id: 'r', deadline: 0, isOverdue: true };
  const used = { policies: [], usedUnder: 'boot' };
  const staying = [
    { rebooting: { id: 'r', deadline: 0 } },
    { rebooting: overdue, rebootTurn: used },
    { rebootTurn: used },
  ];
  expect(staying.map(isInReboot)).toEqual([true, true, true]);
  expect([{}, { rebooting: overdue }, { rebootTurn: { policies: [] } }].map(isInReboot)).toEqual([false, false, false]);
});

test('a date that is set back for a moment adds nothing to the absence of a host that leaves meanwhile', async () => {
  let [elapsed, offset] = [0, 100 * hour];
  const clock = { elapsed: () => elapsed, now: () => elapsed + offset };
  const values = new Map();
  const settings = { get: async (name) => values.get(name), set: async (name, value) => values.set(name, value) };
  const store = { settings, hosts: { hasAbsenceToCount: async () => true }, write: (work) => work({ settings }) };
  const uptime = new Uptime({ store, clock, lease: { watchingSince: async () => 0 } });
  const lookAfter = (ms: number, jump = 0) => {
    [elapsed, offset] = [elapsed + ms, offset + jump];
    return uptime.record();
  };
  await lookAfter(0);
  await lookAfter(500, -24 * hour);
  const host = { server: null, enrolledAt: 0, since: clock.now() };
  await lookAfter(500, 24 * hour);
  expect(absenceOf(host, await uptime.spans())).toBe(0);
});
