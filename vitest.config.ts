import { configDefaults, defineConfig } from 'vitest/config';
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

/** The suites that don't fit into CI's time. `--mode long` runs them, and no others. */
const longSuites = 'test/**/*.long.test.ts';

// A proxy would become part of what is tested. test/support/developer-proxy.ts has it for what needs the internet.
const proxyVariables = Object.entries(process.env).filter(([name]) => /^(https?|all|no)_proxy$/i.test(name));
process.env.TRUEUP_TEST_PROXY ??= JSON.stringify(Object.fromEntries(proxyVariables));
for (const [name] of proxyVariables) delete process.env[name];

// Tests wait for conditions. The timeouts only end a test that hangs, so they are generous.
export default defineConfig(({ mode }) => ({
  test: {
    include: mode === 'long' ? [longSuites] : ['packages/*/src/**/*.test.ts', 'test/**/*.test.ts'],
    exclude: [...configDefaults.exclude, ...(mode === 'long' ? [] : [longSuites])],
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
    // In the short suites, three of them mostly wait for their guests. Each of the long ones keeps a core busy.
    maxWorkers: mode === 'long' ? 3 : 5,
    // Each test file has a process of its own, and these libraries are hundreds of small modules. Bundled, they load faster.
    deps: { optimizer: { ssr: { enabled: true, include: ['typebox', 'kysely', 'yaml'] } } },
    // A second run transforms only the files that have changed.
    experimental: { fsModuleCache: true },
    sequence: { sequencer: SlowestFirst },
  },
}));
