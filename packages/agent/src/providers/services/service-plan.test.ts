import { expect, test } from 'vitest';
import { Failure } from '../provider.ts';
import { diffService, inverseOfService } from './service-plan.ts';
import { whyNotUp } from './unit-jobs.ts';
import { parseUnits } from './unit-status.ts';

const unitWith = (shown = '') =>
  parseUnits(
    `Id=app.service\nLoadState=loaded\nActiveState=active\nUnitFileState=enabled\n${shown.replaceAll(' ', '\n')}`,
  )[0];
const found = (shown = '', more = {}) => ({
  name: 'app.service',
  unit: unitWith(shown),
  restartOwed: false,
  expected: false,
  ...more,
});

const stopped = 'ActiveState=inactive';
const missing = `${stopped} LoadState=not-found UnitFileState=`;
const masked = `${stopped} LoadState=masked UnitFileState=masked`;
const running = { state: 'running' };

function outcome(spec, observed, notified) {
  const difference = diffService(spec, observed, notified);
  return difference instanceof Failure ? 'fails' : difference && `${difference.action}: ${difference.diff}`;
}

test.each([
  ['a state that is left out', {}, found(stopped), undefined],
  ['stopped', running, found(stopped), 'update: state: inactive -> running'],
  ['between two crashes', running, found('ActiveState=activating'), 'update: state: activating -> running'],
  ['failed counts as stopped', { state: 'stopped' }, found('ActiveState=failed'), undefined],
  ['static', { enabled: false }, found('UnitFileState=static'), undefined],
  ['generated', { enabled: true }, found('UnitFileState=generated'), undefined],
  [
    'enabled until the next boot',
    { enabled: true },
    found('UnitFileState=enabled-runtime'),
    'update: enabled: false -> true',
  ],
  ['masked, and to be enabled', { enabled: true }, found(masked), 'fails'],
  ['masked, and to get a file', { unit: 'x' }, found(masked), 'fails'],
  ['masked, and to be off', { enabled: false, state: 'stopped' }, found(masked), undefined],
  [
    'masked until the next boot',
    { masked: true },
    found(`${masked} UnitFileState=masked-runtime`),
    'update: masked: false -> true',
  ],
  ['masked ahead of its package', { masked: true }, found(missing), 'update: masked: false -> true'],
  ['missing', running, found(missing), 'fails'],
  [
    'missing, in a preview that may bring it',
    running,
    found(missing, { expected: true }),
    'create: state: inactive -> running',
  ],
  ['a oneshot that ends', running, found(`${stopped} Type=oneshot RemainAfterExit=no`), 'fails'],
  ['a crash after its file was written', { unit: 'x' }, found('', { text: 'x', restartOwed: true }), 'run: restart'],
  [
    'the same, while it is stopped',
    { unit: 'x' },
    found(stopped, { text: 'x', restartOwed: true }),
    'run: daemon-reload',
  ],
])('%s', (_title, spec, observed, expected) => {
  expect(outcome(spec, observed, false)).toBe(expected);
});

test.each([
  ['running', {}, found(), 'run: restart'],
  ['running, with reload', { reload: true }, found(), 'run: reload'],
  ['not yet started', running, found(stopped), 'update: state: inactive -> running'],
  ['stopped by someone', {}, found(stopped), undefined],
  ['declared stopped', { state: 'stopped' }, found(stopped), undefined],
  ['failed on the old configuration', { reload: true }, found('ActiveState=failed'), 'run: restart'],
  ['starting with the old configuration', running, found('ActiveState=activating'), 'run: restart'],
  ['misspelt', {}, found(missing), 'fails'],
])('notified, and %s', (_title, spec, observed, expected) => {
  expect(outcome(spec, observed, true)).toBe(expected);
});

test('notified by a package, it restarts in spite of "reload"', () => {
  expect(outcome({ reload: true }, found(), 'restart')).toBe('run: restart');
});

test.each([
  [{ unit: 'x', ...running }, found(missing), { state: 'absent', id: 'app.service' }],
  [{ unit: 'x' }, found(), { unit: null }],
  [{ enabled: false }, found(), { enabled: true }],
  [{ enabled: true }, found('UnitFileState=static'), {}],
  [{ state: 'absent' }, found('', { text: 'x' }), { state: 'running', enabled: true, unit: 'x' }],
])('the inverse of %j', (spec, observed, expected) => {
  expect(inverseOfService(spec, observed)).toEqual(expected);
});

test('a service that is up again under another invocation has died', () => {
  expect(whyNotUp(unitWith('InvocationID=a'), unitWith('InvocationID=a'))).toBeUndefined();
  expect(whyNotUp(unitWith('InvocationID=a'), unitWith('InvocationID=b'))).toMatch(/died/);
});
