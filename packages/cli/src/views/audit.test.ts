import { expect, test } from 'vitest';
import { csvRecord } from './audit.ts';

const entry = { id: 1, at: 'now', address: '::1', action: 'POST /resync', outcome: 'refused', details: {} } as const;

test.each([
  ['=1+1', "'=1+1"],
  [' @SUM(A1)', "' @SUM(A1)"],
  ['-a', "'-a"],
  ['\t+1', '\\t+1'],
  ['a;=1', "a;'=1"],
  ['a",=1\r\n\x1b[2J', 'a"",=1\\r\\n\\u001b[2J'],
  ['web-1', 'web-1'],
])('the host %j stays text in CSV', (host, cell) => {
  expect(csvRecord({ ...entry, host })).toBe(`"1","now","","","::1","POST /resync","","${cell}","refused","",""\r\n`);
});
