// The contract is what every provider must do, as a test. A case describes one resource, and `runContract` takes it
// through a preview, its creation, drift, removal and a revert. The built-in types' tests use it, and so does the
// agent's command for testing a custom provider.
import { messageOf, TrueupError } from '@trueup/shared/errors';
import type { JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import { argvOf } from '../../host/process/shell.ts';
import type { Provider, ProviderContext } from '../provider.ts';
import { type DriveRequest, drive, type Outcome } from './drive.ts';

/** A way to reach a provider and the machine that it works on. */
export interface ContractMachine {
  drive(request: DriveRequest): Promise<Outcome[]>;
  /** Runs a script in the machine's root folder, and gives its stdout. It throws if the script fails. */
  shell(script: string): Promise<string>;
}

/** A script for the machine's shell, or a function for a back end that no shell reaches. */
export type Probe = string | (() => Promise<unknown>);

/** One resource's life. A step whose field is left out is skipped. */
export interface ContractCase {
  type: string;
  name: string;
  spec: JsonObject;
  /** Sets the scene. The resource must not be as declared afterwards. */
  prepare?: Probe;
  /** Tells the state without the provider's help. It must also succeed while the resource is missing. */
  inspect?: Probe;
  /** What `inspect` tells once the resource is as declared: the trimmed text, or a pattern. */
  expected?: string | RegExp;
  /** Changes the resource behind the provider's back, or by converging it to another spec. */
  drift?: Probe | { spec: JsonObject };
  /** The spec that removes it, and what `inspect` tells then. */
  absent?: { spec: JsonObject; expected?: string | RegExp };
  /** Another resource of the type, which must fail, and what its message says. */
  bad?: { name: string; spec: JsonObject; error?: RegExp };
  /** Whether its inverse brings back what `inspect` told at the start. */
  reverts?: boolean;
}

/** By title. One that is undefined is skipped. */
type Steps = Record<string, (() => Promise<unknown>) | undefined>;

export interface StepResult {
  step: string;
  status: 'passed' | 'failed' | 'skipped';
  message?: string;
}

export function demand(holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw new TrueupError('contract-broken', otherwise);
}

/** The moves that the steps are made of. */
class CaseRunner {
  initial = '';
  inverse: JsonObject | undefined;

  constructor(
    readonly machine: ContractMachine,
    readonly subject: ContractCase,
  ) {}

  async probe(probe: Probe | undefined): Promise<string> {
    const told = typeof probe === 'string' ? await this.machine.shell(probe) : await probe?.();
    return typeof told === 'string' ? told.trim() : (JSON.stringify(told) ?? '');
  }

  async expectState(expected: string | RegExp | undefined): Promise<void> {
    if (expected === undefined) return;
    const state = await this.probe(this.subject.inspect);
    const fits = typeof expected === 'string' ? state === expected.trim() : expected.test(state);
    demand(fits, `The machine shows:\n${state}\nExpected:\n${expected}`);
  }

  async run(mode: DriveRequest['mode'], spec: JsonObject): Promise<Outcome> {
    const { type, name } = this.subject;
    const [outcome] = await this.machine.drive({ type, mode, resources: [{ name, spec }] });
    demand(outcome && outcome.error === undefined, outcome?.error ?? 'There was no outcome.');
    return outcome;
  }

  async expectChange(spec: JsonObject, expected: string | RegExp | undefined): Promise<Outcome> {
    const outcome = await this.run('enforce', spec);
    demand(outcome.action, 'It found nothing to change.');
    await this.expectState(expected);
    return outcome;
  }

  async expectNoChange(spec: JsonObject): Promise<void> {
    const before = await this.probe(this.subject.inspect);
    const { action, diff } = await this.run('enforce', spec);
    demand(!action, `A second run made a change (${action}):\n${diff}`);
    await this.expectState(before);
  }

  async expectPreviewedChange(spec: JsonObject): Promise<void> {
    const before = await this.probe(this.subject.inspect);
    demand((await this.run('preview', spec)).action, 'The preview showed no change.');
    demand((await this.run('preview', spec)).action, 'The change was gone after a preview.');
    await this.expectState(before);
  }

  async disturb(drift: NonNullable<ContractCase['drift']>): Promise<void> {
    await (typeof drift === 'object' ? this.run('enforce', drift.spec) : this.probe(drift));
  }
}

async function failAlone(runner: CaseRunner, bad: NonNullable<ContractCase['bad']>): Promise<void> {
  const { type, name, spec, expected, absent, drift } = runner.subject;
  if (!absent && drift) await runner.disturb(drift);
  const resources = [
    { name: bad.name, spec: bad.spec },
    { name, spec },
  ];
  const [failed, good] = await runner.machine.drive({ type, mode: 'enforce', resources });
  demand(failed?.error, `${bad.name} did not fail.`);
  demand(bad.error?.test(failed.error) ?? true, `${bad.name} failed with another message: ${failed.error}`);
  demand(good && good.error === undefined, `${name} failed along with it: ${good?.error}`);
  await runner.expectState(expected);
  await runner.expectNoChange(spec);
}

function stepsOf(runner: CaseRunner): Steps {
  const { spec, expected, prepare, inspect, drift, absent, bad, reverts } = runner.subject;
  const onlyWith = <Given>(given: Given | undefined | false, step: (given: Given) => Promise<unknown>) =>
    given ? () => step(given) : undefined;
  return {
    'a preview changes nothing': async () => {
      await runner.probe(prepare);
      runner.initial = await runner.probe(inspect);
      await runner.expectPreviewedChange(spec);
    },
    create: async () => {
      runner.inverse = (await runner.expectChange(spec, expected)).inverse;
    },
    'a second run changes nothing': () => runner.expectNoChange(spec),
    'drift is seen': onlyWith(drift, async (drift) => {
      await runner.disturb(drift);
      await runner.expectPreviewedChange(spec);
    }),
    'drift is repaired': onlyWith(drift, async () => {
      await runner.expectChange(spec, expected);
      await runner.expectNoChange(spec);
    }),
    absent: onlyWith(absent, async (absent) => {
      await runner.expectPreviewedChange(absent.spec);
      await runner.expectChange(absent.spec, absent.expected);
      await runner.expectNoChange(absent.spec);
    }),
    'a bad resource in a batch fails alone': onlyWith(bad, (bad) => failAlone(runner, bad)),
    revert: onlyWith(reverts, async () => {
      demand(runner.inverse, 'The provider gave no inverse.');
      await runner.run('enforce', spec);
      await runner.expectChange(runner.inverse, runner.initial);
      await runner.expectNoChange(runner.inverse);
    }),
  };
}

/** What every provider must do, and then `more`. Each step builds on the last, so those after a failure are skipped. */
export async function runContract(
  machine: ContractMachine,
  subject: ContractCase,
  more?: Steps,
): Promise<StepResult[]> {
  const results: StepResult[] = [];
  for (const [step, run] of Object.entries({ ...stepsOf(new CaseRunner(machine, subject)), ...more })) {
    if (!run || results.some(({ status }) => status === 'failed')) {
      results.push({ step, status: 'skipped' });
      continue;
    }
    try {
      await run();
      results.push({ step, status: 'passed' });
    } catch (error) {
      results.push({ step, status: 'failed', message: messageOf(error) });
    }
  }
  return results;
}

/** Drives these providers in this process. */
export function machineWith(providers: readonly Provider[], context: ProviderContext): ContractMachine {
  return {
    drive(request) {
      const provider = providers.find(({ type }) => type === request.type);
      demand(provider, `There is no provider for "${request.type}".`);
      return drive(provider, context, request);
    },
    async shell(script) {
      const result = await context.run({ argv: argvOf(script), timeoutMs: limits.fileToolMs });
      demand(succeeded(result), describeFailure(script, result));
      return result.stdout;
    },
  };
}
