import { limits } from '@trueup/shared/limits';
import { RunReport } from '@trueup/shared/protocol/runs';
import { Ajv } from 'ajv';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { KeptOutput } from '../../journal/records.ts';
import { appendOutput, outputText } from './output.ts';
import { detailChars, fitStep, reportOf } from './report.ts';

test('whatever commands print, the output is bounded, and accounts for every byte', () => {
  const piece = fc.tuple(fc.constantFrom('a', 'é', '😀', 'ab😀'), fc.nat(50_000)).map(([text, n]) => text.repeat(n));
  const holds = fc.property(fc.array(piece, { maxLength: 4 }), (pieces) => {
    let kept: KeptOutput | undefined;
    for (const text of pieces) kept = appendOutput(kept, text, Buffer.byteLength(text));
    const [all, text] = [pieces.join(''), outputText(kept)];
    if (all.length <= limits.runOutputChars) return text === all;
    const [head = '', left, tail = ''] = text.split(/\n\[(\d+) bytes left out\]\n/);
    expect(Buffer.byteLength(head + tail) + Number(left)).toBe(Buffer.byteLength(all));
    return text.length <= limits.runOutputChars && text.isWellFormed() && all.startsWith(head) && all.endsWith(tail);
  });
  fc.assert(holds, { numRuns: 50 });
});

test('the largest report fits a message, and its last step still says why it failed', () => {
  const worst = (chars: number) => '\x01'.repeat(chars);
  let used = 0;
  const steps = Array.from({ length: limits.taskSteps }, (_, at) => {
    const status = at + 1 < limits.taskSteps ? 'changed' : 'failed';
    const record = fitStep({ status, message: worst(9000), diff: `\0\ud800${worst(at < 9 ? 70_000 : 9)}` }, used);
    used += detailChars(record);
    return { resource: worst(4200), ...record };
  });
  const output = appendOutput(undefined, worst(1e6), 1e6);
  const report = reportOf('r1', { status: 'failed', message: worst(9000) }, { stdout: output, stderr: output }, steps);
  const text = JSON.stringify({ type: 'run-report', report });
  expect(Buffer.byteLength(text)).toBeLessThan(limits.agentMessageBytes);
  expect(/\\u0000|\\ud800/.test(text)).toBe(false);
  expect(new Ajv({ strict: false }).validate(RunReport, JSON.parse(text).report)).toBe(true);
  expect(report.steps.at(-1)?.message).toBeDefined();
});
