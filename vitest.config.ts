import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** Vitest starts large files first. These are small and take longest, the guest's most of all. */
const slowest = ['/test/guest/', '/test/simulation/', '/on-postgres.test.ts', '/installed.test.ts'];

class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number =>
      [...slowest, ''].findIndex((part) => moduleId.includes(part));
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

// Tests wait for conditions. The timeouts only end a test that hangs, so they are generous.
export default defineConfig({
  test: {
    include: ['packages/*/src/**/*.test.ts', 'test/**/*.test.ts'],
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
    // Three of them mostly wait for their guests.
    maxWorkers: 5,
    // Each test file has a process of its own, and these libraries are hundreds of small modules. Bundled, they load faster.
    deps: { optimizer: { ssr: { enabled: true, include: ['typebox', 'kysely', 'yaml'] } } },
    // A second run transforms only the files that have changed.
    experimental: { fsModuleCache: true },
    sequence: { sequencer: SlowestFirst },
  },
});
