// Runs seeds, and is what `bundle.ts` bundles.
import { parseArgs } from 'node:util';
import { invariants } from './oracle/oracle.ts';
import { type Outcome, simulate } from './simulate.ts';
import { makeFirstStore } from './world/first-store.ts';
import { kindOf, seedKinds } from './world/world.ts';

const usage =
  'npm run simulate -- [--seeds N] [--from SEED] [--only rollouts|runs|reboots|others] [--seed SEED]... [--trace] [--keep-going] [--until INVARIANT] [--json]';
const tailLines = 60;
const progressEvery = 250;

const { values } = parseArgs({
  options: {
    seeds: { type: 'string' },
    from: { type: 'string', default: '1' },
    only: { type: 'string' },
    seed: { type: 'string', multiple: true, default: [] },
    trace: { type: 'boolean' },
    'keep-going': { type: 'boolean' },
    until: { type: 'string' },
    json: { type: 'boolean' },
  },
});

function refuse(fault: string): never {
  console.error(`${fault} Usage: ${usage}`);
  return process.exit(2);
}

function wholeNumber(text: string): number {
  return /^\d{1,9}$/.test(text) ? Number(text) : refuse(`"${text}" is not a whole number of up to 9 digits.`);
}

function* chosenSeeds(): Generator<number> {
  const from = wholeNumber(values.from);
  const count = wholeNumber(values.seeds ?? (values.seed.length > 0 ? '0' : '100'));
  yield* values.seed.map(wholeNumber);
  const { only } = values;
  if (only !== undefined && !seedKinds.some((kind) => kind === only)) refuse(`"${only}" is no kind of seed.`);
  for (let seed = from, left = count; left > 0; seed++) {
    if (only !== undefined && kindOf(seed) !== only) continue;
    left--;
    yield seed;
  }
}

function tell(seed: number, outcome: Outcome): void {
  const { violation, trace } = outcome;
  if (values.trace) console.log(trace().join('\n'));
  if (!violation) return;
  if (!values.trace && endsRun(outcome)) console.log(trace().slice(-tailLines).join('\n'));
  console.log(`Seed ${seed} breaks invariant ${violation.invariant} (${invariants[violation.invariant]}).`);
  console.log(`  ${violation.message}\n  Replay it with: npm run simulate -- --seed ${seed} --trace`);
}

/** With `--until`, it goes on past seeds that break another invariant. */
function endsRun({ violation }: Outcome): boolean {
  if (!violation || values['keep-going']) return false;
  return values.until === undefined || violation.invariant === wholeNumber(values.until);
}

const first = await makeFirstStore();
const total = { seeds: 0, steps: 0, virtualMs: 0, failures: [] as object[], counts: {} as Record<string, number> };
const summary = () => {
  const { user, system } = process.cpuUsage();
  const cost = `${total.steps} steps, ${Math.round(total.virtualMs / 60_000)} virtual minutes`;
  return `${total.seeds} seeds, ${total.failures.length} failed: ${cost}, ${((user + system) / 1e6).toFixed(1)} s of CPU.`;
};

for (const seed of chosenSeeds()) {
  const outcome = await simulate(seed, first);
  total.seeds++;
  total.steps += outcome.steps;
  total.virtualMs += outcome.virtualMs;
  for (const [what, count] of outcome.counts) total.counts[what] = (total.counts[what] ?? 0) + count;
  if (!values.json) tell(seed, outcome);
  if (outcome.violation) total.failures.push({ seed, ...outcome.violation });
  if (endsRun(outcome)) break;
  if (total.seeds % progressEvery === 0) console.error(summary());
}
if (values.json) console.log(JSON.stringify(total));
else console.error(summary());
process.exitCode = total.failures.length > 0 ? 1 : 0;
