import { execFileSync } from 'node:child_process';
import { closeSync, constants, mkdtempSync, openSync, readSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { limits } from './limits.ts';
import { silentLog } from './log.ts';
import { LogOutput } from './log-output.ts';

test('lines that nobody reads are kept up to a limit, arrive whole, and the rest are counted', async () => {
  const folder = mkdtempSync(path.join(tmpdir(), 'trueup-log-'));
  execFileSync('mkfifo', [path.join(folder, 'pipe')]);
  const pipe = openSync(path.join(folder, 'pipe'), constants.O_RDWR | constants.O_NONBLOCK);
  onTestFinished(() => {
    closeSync(pipe);
    rmSync(folder, { recursive: true });
  });
  const output = new LogOutput(pipe);
  output.reportGapsTo({ ...silentLog, warn: (fields) => output.write(`${JSON.stringify(fields)}\n`) });
  const line = `${'ä'.repeat(50_000)}\n`;
  const count = Math.ceil(limits.logBacklogBytes / 100_000) + 10;

  for (let index = 0; index < count; index++) output.write(line);

  const { droppedLines, fault } = output;
  expect(droppedLines).toBeGreaterThan(0);
  expect(fault?.cause).toContain('should read it does not');
  const expected = Buffer.from(`${line.repeat(count - droppedLines)}{"lines":${droppedLines}}\n`);
  const received = Buffer.alloc(expected.length);
  let length = 0;
  const readMore = (): number => {
    try {
      length += readSync(pipe, received, length, received.length - length, null);
    } catch {
      // The pipe is empty until the next try.
    }
    return length;
  };
  await expect.poll(readMore, { interval: 1 }).toBe(expected.length);
  expect(received.equals(expected)).toBe(true);
  expect(output.fault).toBeUndefined();
});
