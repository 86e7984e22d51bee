import { expect, test } from 'vitest';
import { render } from '../terminal/text.ts';
import { planLines } from './plan.ts';

const change = (resource, diff) => ({ namespace: 'default', policy: 'web', resource, action: 'update', diff });
const empty = { id: 'p', hosts: [], failures: [], offline: [], ahead: [], blocked: [], warnings: [], unchanged: false };
const shown = (plan) => planLines({ ...empty, ...plan }).map((line) => render(line, false));

test('a change that hosts share is shown once, also where they have others of their own', () => {
  const hosts = Array.from({ length: 212 }, (_, at) => ({
    name: `web-${at}`,
    changes: [change('file:/shared', '-old\n+new\n'), ...(at === 7 ? [change('file:/own', '+mine')] : [])],
    drift: [],
  }));
  expect(shown({ hosts: [...hosts, { name: 'db', changes: [], drift: [] }] })).toEqual([
    '212 hosts: web-0, web-1, web-2, web-3, web-4, web-5, web-6, web-7 and 204 more',
    '  ~ update file:/shared  (web)',
    '      -old',
    '      +new',
    '',
    '1 host: web-7',
    '  ~ update file:/own  (web)',
    '      +mine',
    '',
    '213 changes on 212 of 213 hosts.',
  ]);
});

test('every failure is listed, however many are alike', () => {
  const failures = Array.from({ length: 30 }, (_, at) => ({
    host: `h-${at}`,
    reason: 'timeout',
    message: 'No answer.',
  }));
  const lines = shown({ failures });
  expect(lines.filter((line) => line.endsWith('timeout  No answer.'))).toHaveLength(30);
  expect(lines.at(-1)).toContain('30 hosts failed');
});
