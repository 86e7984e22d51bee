import { defineConfig } from 'vitest/config';

// Tests wait for conditions. The timeouts only end a test that hangs, so they are generous.
export default defineConfig({
  test: {
    include: ['packages/*/src/**/*.test.ts', 'test/**/*.test.ts'],
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
    maxWorkers: 3,
  },
});
