import { systemClock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { HostRates } from './host-rates.ts';

test('a host that reports as much as it can for a day is held to its share, and leaves others theirs', () => {
  let now = 0;
  const rates = new HostRates({ ...systemClock, elapsed: () => now });
  let stored = 0;

  for (; now < 86_400_000; now += 10_000) {
    if (!rates.toBeStored('bad', limits.agentMessageBytes)) stored += limits.agentMessageBytes;
  }

  // One day's share at once, and what came back during the day.
  expect(stored / limits.hostStoredBytesPerDay).toBeCloseTo(2, 1);
  expect(rates.toBeStored('good', limits.agentMessageBytes)).toBeUndefined();
});

test('tiny messages count as much as the record that they make the server read', () => {
  const rates = new HostRates({ ...systemClock, elapsed: () => 0 });
  rates.stored('bad', { reportChars: limits.storedReportChars, rows: 0 });

  const taken = Array.from({ length: 1000 }, () => rates.received('bad', 0)).filter((refused) => !refused);

  expect(taken).toHaveLength(limits.hostBytesPerMinute / limits.storedReportChars);
});

test('a host that caused too many writes waits until they are paid for', () => {
  let now = 0;
  const rates = new HostRates({ ...systemClock, elapsed: () => now });

  rates.stored('bad', { reportChars: 0, rows: 2 * limits.hostRowsPerMinute });

  expect(rates.toBeStored('bad', 0)).toMatchObject({ code: 'rate-limited', retryAfterMs: 60_001 });
  now = 60_001;
  expect(rates.toBeStored('bad', 0)).toBeUndefined();
});
